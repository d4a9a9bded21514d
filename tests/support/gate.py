"""A text agent whose replies a golden chooses, for tests of quarantine, pass rates and retries."""

AGENT = '''
from collections import Counter

seen = Counter()

def reply(text):
    """After its first word, the message lists what to do on each call that says it."""
    seen[text] += 1
    plan = text.split()[1:]
    return "It is done." if plan[(seen[text] - 1) % len(plan)] == "ok" else "Sorry."
'''
CONFIG = '[agents.bank]\nwritten = "python:gate_agent:reply"\n'


def golden(name, plan, more=""):
    return f"input: {name} {plan}\nexpect: {{says: [done]}}\n{more}"
