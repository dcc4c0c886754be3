"""Asks for a refund with OpenAI's own client and its default retries, and prints what came of it.

Usage: python openai_retries.py SERVER_URL APPLICATION_TOKEN WORD...

The words are `plain` or `streamed`, and any of `named` and `impatient`.
"""

import sys

import openai

MESSAGES = [{"role": "user", "content": "Refund my charge."}]


def ask_in_a_stream(client):
    """The client does not retry a stream that has begun, so this does what an application would."""
    for _ in range(5):
        stream = client.chat.completions.create(model="any", messages=MESSAGES, stream=True)
        try:
            return "".join(chunk.choices[0].delta.content or "" for chunk in stream)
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
            answer = ask_in_a_stream(client)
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
