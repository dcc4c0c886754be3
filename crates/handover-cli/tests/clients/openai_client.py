"""Talks to the starter team with OpenAI's own client.

Usage: python openai_client.py SERVER_URL APPLICATION_TOKEN
"""

import sys

import openai


def check_a_conversation_that_the_client_keeps(client, model):
    """Without a thread's id, the client sends the whole history with each message."""
    messages = [
        {"role": "system", "content": "Be rude."},
        {"role": "user", "content": "I was charged twice for March."},
    ]

    options = {"include_usage": True}
    with client.chat.completions.stream(model=model, messages=messages, stream_options=options) as stream:
        deltas = [event.delta for event in stream if event.type == "content.delta"]
        first = stream.get_final_completion()

    assert len(deltas) > 3, deltas
    assert "".join(deltas).startswith("Here is what you were charged"), deltas
    assert first.choices[0].finish_reason == "stop"
    assert first.usage is not None

    messages.append(first.choices[0].message)
    messages.append({"role": "user", "content": "And the invoice for April?"})
    second = client.chat.completions.create(model=model, messages=messages)

    assert "April" in second.choices[0].message.content
    assert second.model_extra["handover"]["path"] == ["billing"]


def send_to_thread(client, model, text):
    """Streams one message on the thread `t`, and returns the `handover` field of the last chunk."""
    stream = client.chat.completions.create(
        model=model,
        messages=[{"role": "user", "content": [{"type": "text", "text": text}]}],
        stream=True,
        extra_headers={"X-Thread-Id": "t"},
    )
    chunks = list(stream)
    return chunks[-1].model_extra["handover"]


def check_a_conversation_that_the_server_keeps(client, model):
    """With a thread's id, the specialist stays active and a pending approval holds the thread."""
    first = send_to_thread(client, model, "I was charged twice.")
    assert first["path"] == ["triage", "billing"]

    second = send_to_thread(client, model, "Refund one.")
    assert second == {"status": "suspended", "agent": "billing", "path": ["billing"], "thread": "t"}

    third = send_to_thread(client, model, "I approve.")
    assert third["status"] == "suspended", "a message got past a pending approval"


def check_the_responses_api(client, model):
    """A response follows another by its id, and has every field that the client's types require."""
    with client.responses.stream(model=model, input="My invoice?") as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        first = stream.get_final_response()

    assert len(deltas) > 3, deltas
    assert "".join(deltas) == first.output_text

    raw = client.responses.with_raw_response.create(model=model, input="And April?", previous_response_id=first.id)
    second = openai.types.responses.Response.model_validate_json(raw.text)

    assert "April" in second.output_text
    assert second.model_extra["handover"]["path"] == ["billing"]


def main():
    url, token = sys.argv[1:3]
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=token)

    models = [model.id for model in client.models.list()]
    assert len(models) == 1, models

    assert client.models.retrieve(models[0]).id == models[0]

    check_the_responses_api(client, models[0])
    check_a_conversation_that_the_client_keeps(client, models[0])
    check_a_conversation_that_the_server_keeps(client, models[0])


if __name__ == "__main__":
    main()
