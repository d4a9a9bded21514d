"""Stand-ins for Anthropic's API and OpenAI's, answering as their references say."""

import contextlib
import json

from tests.support.http import serving_http

JSON = {"Content-Type": "application/json", "retry-after": "0", "retry-after-ms": "1"}


def claude(text="", stop="end_turn", *blocks):
    content = [
        {"type": "thinking", "thinking": "{not this}", "signature": "s"},
        {"type": "text", "text": text},
        *blocks,
    ]
    usage = {"input_tokens": 120, "output_tokens": 30}
    return 200, {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": content,
        "stop_reason": stop,
        "usage": usage,
    }


def completion(text="", stop="stop", **message):
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": stop}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 120, "completion_tokens": 30}}


def failure(status, kind="error", message="no"):
    return status, {"type": "error", "error": {"type": kind, "message": message}}


def ruling(verdict, entry, quote):
    return json.dumps(
        {"evidence": [{"entry": entry, "quote": quote}], "reason": "Because.", "verdict": verdict}
    )


@contextlib.contextmanager
def model_server(*answers):
    """Yields its URL and the requests that it got. The last answer repeats; one may be a function of the body."""
    requests = []

    def answer(request):
        request.json = json.loads(request.body)
        requests.append(request)
        chosen = answers[min(len(requests), len(answers)) - 1]
        status, body = chosen(request.json) if callable(chosen) else chosen
        return status, body if isinstance(body, str) else json.dumps(body), JSON

    with serving_http(answer) as url:
        yield url, requests
