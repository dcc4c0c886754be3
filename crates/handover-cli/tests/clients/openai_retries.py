"""Asks for a refund with OpenAI's own client and its default retries, and prints what came of it.

Usage: python openai_retries.py SERVER_URL APPLICATION_TOKEN WORD...

The words are `plain` or `streamed`, and any of `responses`, `named` and `impatient`.
"""

import sys

import openai

MESSAGES = [{"role": "user", "content": "Refund my charge."}]


def open_stream(client, words):
    """Sends the request, and returns the pieces of the answer as they come."""
    if "responses" in words:
        events = client.responses.create(model="any", input=MESSAGES, stream=True)
        return (event.delta for event in events if event.type == "response.output_text.delta")
    chunks = client.chat.completions.create(model="any", messages=MESSAGES, stream=True)
    return (chunk.choices[0].delta.content or "" for chunk in chunks)


def ask_in_a_stream(client, words):
    """The client does not retry a stream that has begun, so this does what an application would."""
    for _ in range(5):
        pieces = open_stream(client, words)
        try:
            return "".join(pieces)
        except openai.APIConnectionError:
            continue
    sys.exit("every stream broke off")


def main():
    url, token, *words = sys.argv[1:]
    requests = []
    client = openai.OpenAI(
        base_url=f"{url}/v1",
        api_key=token,
        timeout=2 if "impatient" in words else 60,
        default_headers={"X-Thread-Id": "t"} if "named" in words else {},
        http_client=openai.DefaultHttpxClient(event_hooks={"request": [requests.append]}),
    )

    try:
        if "streamed" in words:
            answer = ask_in_a_stream(client, words)
        elif "responses" in words:
            answer = client.responses.create(model="any", input=MESSAGES).output_text
        else:
            completion = client.chat.completions.create(model="any", messages=MESSAGES)
            answer = completion.choices[0].message.content
    except openai.APIError as error:
        print(f"failed after {len(requests)} request(s): {error}")
    else:
        assert len(requests) > 1, "the first request was answered, so nothing was retried"
        print(f"answer: {answer}")


if __name__ == "__main__":
    main()
