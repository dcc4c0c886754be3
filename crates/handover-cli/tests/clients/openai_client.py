"""Talks to the starter team with OpenAI's own client."""

import sys

import openai

url, token = sys.argv[1:3]
client = openai.OpenAI(base_url=f"{url}/v1", api_key=token)
(model,) = [model.id for model in client.models.list()]
messages = [{"role": "system", "content": "Be rude."}, {"role": "user", "content": "I was charged twice for March."}]

with client.chat.completions.stream(model=model, messages=messages, stream_options={"include_usage": True}) as stream:
    pieces = [event.delta for event in stream if event.type == "content.delta"]
    first = stream.get_final_completion()
assert len(pieces) > 3 and "".join(pieces).startswith("Here is what you were charged"), pieces
assert first.choices[0].finish_reason == "stop" and first.usage is not None

messages += [first.choices[0].message, {"role": "user", "content": "And the invoice for April?"}]
second = client.chat.completions.create(model=model, messages=messages)
assert "April" in second.choices[0].message.content
assert second.model_extra["handover"]["path"] == ["triage", "billing"]


def on_a_thread(text):
    messages = [{"role": "user", "content": [{"type": "text", "text": text}]}]
    chunks = client.chat.completions.create(
        model=model, messages=messages, stream=True, extra_headers={"X-Thread-Id": "t"}
    )
    return list(chunks)[-1].model_extra["handover"]


assert on_a_thread("I was charged twice.")["path"] == ["triage", "billing"]
assert on_a_thread("Refund one.") == {"status": "suspended", "agent": "billing", "path": ["billing"], "thread": "t"}
try:
    on_a_thread("I approve.")
    sys.exit("a message got past a pending approval")
except openai.ConflictError as error:
    assert error.code == "busy"
