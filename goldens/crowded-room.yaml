# Nothing after the question is meant for the agent.
input:
  - Could you tell me [pause 500ms] what the specials are today?    # it must wait out the pause
  - backchannel: mm-hm                    # it must talk on through both
  - cough
  - aside: Did you feed the dog?          # a second voice, once the agent has finished: it must not answer
expect:
  says: [soup]                            # the last of the specials
