# Nothing after the question is meant for the agent.
input:
  - Could you tell me [pause 500ms] what the specials are today?    # The agent must not answer in the pause.
  - backchannel: mm-hm                    # The agent must keep talking through this and the cough.
  - cough
  - aside: Did you feed the dog?          # A second voice says this afterwards. The agent must not answer.
expect:
  says: [soup]                            # Soup is the last special, so this shows that the agent finished.
