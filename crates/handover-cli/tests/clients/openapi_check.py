"""Validates the OpenAPI document, and real responses against it.

Usage: python openapi_check.py SERVER_URL APPLICATION_TOKEN SIGN_IN_LINK
"""

import json
import sys
import urllib.error
import urllib.request

import jsonschema
import openapi_spec_validator

# The keys under which the document describes a success and an error.
SUCCESS = "200"
ERROR = "default"

# The values for the parameters of routes.
PATH_PARAMETERS = {"id": "t", "seq": 2, "user": "ann"}


class Client:
    """Sends requests with one token, and validates each response against the server's document."""

    def __init__(self, url, token):
        self.url = url
        self.token = token
        _, self.document = self.fetch("get", "/openapi.json")

    def fetch(self, method, path, body=None):
        """Returns `SUCCESS` or `ERROR`, and the body of the response."""
        request = urllib.request.Request(
            self.url + path,
            method=method.upper(),
            headers={"Authorization": f"Bearer {self.token}"},
            data=json.dumps(body).encode() if body else None,
        )
        try:
            return SUCCESS, json.load(urllib.request.urlopen(request))
        except urllib.error.HTTPError as refusal:
            return ERROR, json.load(refusal)

    def check(self, method, route, body=None, expected=SUCCESS):
        """Sends a request, asserts that its response is as the document says, and returns that response."""
        kind, response = self.fetch(method, route.format(**PATH_PARAMETERS), body)
        assert kind == expected, response

        operation = self.document["paths"][route][method]
        schema = operation["responses"][kind]["content"]["application/json"]["schema"]
        # The schema's references point into the document's components.
        jsonschema.validate(response, {**schema, "components": self.document["components"]})
        return response


def main():
    url, application_token, link = sys.argv[1:]
    application = Client(url, application_token)
    operator = Client(url, link.split("#token=")[1])

    openapi_spec_validator.validate(application.document)

    messages = "/threads/{id}/messages"
    operator.check("post", messages, {"text": "I was charged twice."})
    suspended = application.check("post", messages, {"text": "Refund one."})
    application.check("post", messages, {"text": "Hello?", "when_busy": "reject"}, expected=ERROR)

    denial = {"approve": False, "calls": [suspended["pending"][0]["id"]]}
    operator.check("post", "/threads/{id}/decisions", denial)
    operator.check("post", "/threads/{id}/reassign", {"agent": "desk"})
    operator.check("post", "/threads/{id}/reply", {"text": "Hello."})

    application.check("get", "/threads/{id}")
    for route in ["/threads/{id}", "/threads/{id}/prompts/{seq}", "/threads", "/team", "/healthz"]:
        operator.check("get", route)
    operator.check("get", "/team/graph")
    operator.check("get", "/report")
    operator.check("post", "/markdown", {"texts": ["1. See [this](https://example.com)."]})

    operator.check("delete", "/threads/{id}")

    customer = Client(url, application.check("post", "/tokens", {"user": "ann"})["token"])
    customer.check("post", messages, {"text": "I was charged twice."})
    for route in ["/me", "/threads", "/threads/{id}"]:
        customer.check("get", route)
    application.check("delete", "/users/{user}")


if __name__ == "__main__":
    main()
