"""The Python examples of the manual. Each begins with a comment that names its file."""

import contextlib
import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import nbformat
import pytest
from conftest import PATIENCE_SECONDS, REPOSITORY, free_port, wait_until
from model_server import model_server

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]

# A block of text right after a program is what that program prints.
EXAMPLE = re.compile(r"```python\n(?P<code>.*?)```\n(?:\n```text\n(?P<output>.*?)```)?", re.DOTALL)


def examples_of(page):
    examples = {}
    for match in EXAMPLE.finditer(page.read_text()):
        name = re.match(r"# (\w+\.py)\n", match["code"])
        assert name, f"an example in {page.name} has no file name"
        examples[name[1]] = match
    return examples


def write_examples(folder, page):
    examples = examples_of(page)
    for name, example in examples.items():
        folder.write(name, example["code"])
    return examples


@pytest.fixture
def manual(folder):
    write_examples(folder, REPOSITORY / "docs" / "python.md")
    return folder


def replace_in(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=lambda page: page.name)
def test_each_example_prints_what_its_page_says_and_has_the_right_types(folder, page):
    examples = write_examples(folder, page)

    for name, example in examples.items():
        if example["output"]:
            ended = folder.run("python", name)
            assert (ended.stdout.strip(), ended.stderr) == (example["output"].strip(), "")
        elif name.startswith("test_"):
            ended = folder.run("python", "-m", "pytest", name)
            assert ended.returncode == 0, ended.stdout

    ours = [name for name in examples if name != "with_openai_agents.py"]
    checked = folder.run("python", "-m", "mypy", "--strict", *ours)
    assert checked.returncode == 0, checked.stdout


def test_the_port_gives_the_same_answer_as_its_original(manual):
    replace_in(
        manual.path / "with_openai_agents.py",
        "@dataclass",
        "import agents\nagents.set_default_openai_api('chat_completions')\n@dataclass",
    )
    with model_server() as server:
        manual.env |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "k", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
        provider = f"providers={{'openai': {{'base_url': '{server.url}', 'api_key': 'ours'}}}}"
        replace_in(manual.path / "with_handover.py", "[triage])", f"[triage], {provider})")

        original = manual.run("python", "with_openai_agents.py")
        port = manual.run("python", "with_handover.py")

    assert original.stdout == port.stdout == "billing 1001 owes 49 USD\n", original.stderr + port.stderr
    assert server.keys == {"Bearer k", "Bearer ours"}


def is_up(url):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False)


def test_the_fastapi_recipe_works_under_uvicorn_with_several_workers(manual):
    manual.write("script.toml", '[[reply]]\nagent = "triage"\ncall = "transfer_to_billing"\n[[reply]]\nsay = "Hello."')
    replace_in(manual.path / "app.py", "ollama/qwen3", "script:script.toml")
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    server = manual.start("uvicorn", "web:api", "--workers", "3", "--port", str(port), "--log-level", "warning")

    def send(thread, text):
        return httpx.post(f"{url}/chat/{thread}", json={"text": text}, trust_env=False, timeout=PATIENCE_SECONDS)

    def converse(thread):
        last_events = [send(thread, "Hi.").text.split("data: ")[-1] for _ in range(2)]
        return [json.loads(event)["path"] for event in last_events]

    try:
        wait_until(lambda: is_up(url))
        with ThreadPoolExecutor(6) as pool:
            conversations = list(pool.map(converse, range(12)))
        refused = send("t", " ")
    finally:
        server.send_signal(signal.SIGTERM)
        _, errors = server.communicate(timeout=PATIENCE_SECONDS)

    assert conversations == [[["triage", "billing"], ["billing"]]] * 12
    assert (refused.status_code, errors) == (400, "")


def test_both_styles_work_in_a_notebook(folder):
    cells = [
        "from handover import Agent, Team\nteam = Team(lambda request: request.question.upper(), [Agent('a')])",
        "print(team.run_sync('blocking').text)",
        "print((await team.run('awaited')).text)",
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))), "book.ipynb")

    ended = folder.run("jupyter-execute", "--inplace", "book.ipynb")

    assert ended.returncode == 0, ended.stderr
    outputs = [output.text for cell in nbformat.read("book.ipynb", 4).cells for output in cell.outputs]
    assert "".join(outputs) == "BLOCKING\nAWAITED\n"


def test_the_tutorials_team_in_python_passes_the_tutorials_test_and_pays_once_approved(folder):
    page = REPOSITORY / "docs" / "tutorial.md"
    write_examples(folder, page)
    for name in ["script.toml", "tests/refund.toml"]:
        parts = re.findall(rf"```toml\n# (?:Add to the end of )?{name}\n(.*?)```", page.read_text(), re.DOTALL)
        folder.write(name.removeprefix("tests/"), "\n".join(parts))

    tested = folder.run("handover", "test", "shop:team", "refund.toml")
    asked = folder.run("handover", "run", "shop:team", "Please refund my bicycle.", "--thread", "t")
    folder.run("handover", "run", "shop:team", "Yes", "--thread", "t")
    approved = folder.run("handover", "approve", "shop:team", "--thread", "t")

    assert tested.returncode == 0, tested.stdout + tested.stderr
    assert asked.stdout == "Shall I refund order A1?\n"
    assert approved.stdout == "Done. The money is on its way.\n"
    assert (folder.path / "refunds.log").read_text() == "A1 for {}\n"
