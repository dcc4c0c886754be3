"""Validates the OpenAPI document, and real responses against it."""

import json
import sys
import urllib.error
import urllib.request

import jsonschema
import openapi_spec_validator

url, application, link = sys.argv[1:]
operator = link.split("#token=")[1]


def fetch(token, method, path, body=None):
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(url + path, data, {"Authorization": f"Bearer {token}"}, method=method.upper())
    try:
        return "200", json.load(urllib.request.urlopen(request))
    except urllib.error.HTTPError as refusal:
        return "default", json.load(refusal)


_, document = fetch(application, "get", "/openapi.json")
openapi_spec_validator.validate(document)


def check(expected, token, method, route, body=None):
    status, response = fetch(token, method, route.format(id="t", seq=2), body)
    assert status == expected, response
    described = document["paths"][route][method]["responses"][status]["content"]["application/json"]
    jsonschema.validate(response, {**described["schema"], "components": document["components"]})
    return response


check("200", operator, "post", "/threads/{id}/messages", {"text": "I was charged twice."})
pending = check("200", application, "post", "/threads/{id}/messages", {"text": "Refund one."})["pending"]
check("default", application, "post", "/threads/{id}/messages", {"text": "Hello?"})
check("200", operator, "post", "/threads/{id}/decisions", {"approve": False, "calls": [pending[0]["id"]]})
check("200", operator, "post", "/threads/{id}/reassign", {"agent": "desk"})
check("200", operator, "post", "/threads/{id}/reply", {"text": "Hello."})
check("200", application, "get", "/threads/{id}")
for route in ["/threads/{id}", "/threads/{id}/prompts/{seq}", "/threads", "/team", "/healthz"]:
    check("200", operator, "get", route)
check("200", operator, "delete", "/threads/{id}")
