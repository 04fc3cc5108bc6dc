"""What counts as a claim, for agents of many forms, and what the advisor is shown of them."""

import json

import pytest

from advisor_gate.gate import memory, transcript
from advisor_gate.gate.conversation import Entry
from advisor_gate.gate.policy import Policy
from advisor_gate.gate.reading import Reading
from advisor_gate.gate.trigger import is_question
from advisor_gate.protocols import PROTOCOLS
from advisor_gate.protocols.request import Request


def reading(system, *said, **fields):
    """The user and the assistant speak in turn."""
    turns = [
        {"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said or ["Go."])
    ]
    body = {"model": "m", "messages": [{"role": "system", "content": system}, *turns], **fields}
    return Reading.of(Policy(), "m", "", {}, Request(PROTOCOLS["chat"], json.dumps(body).encode()))


@pytest.mark.parametrize(
    ("system", "action", "submission"),
    [
        ("Give one command at a time, in ```.", "Look.\n```\nls\n```", "Done.\n```\nsubmit\n```"),
        (
            "Each ```sh block will be executed. To end, echo ALL_WORK_DONE.",
            "```sh\necho STEP_DONE\n```",
            "```sh\necho ALL_WORK_DONE\n```",
        ),
        (
            "Write Action: and a tool. You get Observation: back.",
            "Action: search\nAction Input: x",
            "Action: Finish[4]",
        ),
        (
            'Answer in JSON, with "commands" of keystrokes.',
            '{"commands": [{"keystrokes": "ls"}], "task_complete": false}',
            '{"commands": [], "task_complete": true}',
        ),
        (
            "Use one tool per message: <read_file> or <attempt_completion>.",
            "<read_file>\n<path>a</path>\n</read_file>",
            "<attempt_completion>\n<result>ok</result>\n</attempt_completion>",
        ),
        (
            "Call <function=NAME>, and you will see the result.",
            "<function=execute_bash>\nls\n</function>",
            "<function=finish>\n</function>",
        ),
        (
            "Write <code> and read the 'Observation:' field.",
            "<code>\nprint(1)\n",
            "<code>\nfinal_answer(1)\n",
        ),
    ],
)
def test_commands_written_as_text_are_told_from_submissions_and_from_answers(system, action, submission):
    def move(system, text):
        return reading(system).actions.move([Entry("assistant", text)])

    assert [move(system, text) for text in (action, submission, "It is 4.")] == [
        "action",
        "submission",
        "reply",
    ]
    assert move("You are a helpful assistant.", action) == "reply"


@pytest.mark.parametrize(
    ("system", "text", "move"),
    [
        ("Answer in a ```python block. It will be run against tests.", "```python\nx = 1\n```", "reply"),
        ("Each ```bash block will be executed.", "I changed:\n```diff\n-a\n```\nThat is all.", "reply"),
        (
            "Each ```bash block will be executed. Say TERMINATE at the end.",
            "```bash\nls\n```\nTERMINATE",
            "submission",
        ),
        ("Put calls in <tool_call> tags.", '<tool_call>\n{"name": "ls"}\n</tool_call>', "action"),
        (
            "Put calls in <tool_call> tags.",
            '<tool_call>\n{"name": "finalAnswer"}\n</tool_call>',
            "submission",
        ),
        ('Give {"command": …}. Use exactly one command.', '{"command": {"name": "finish"}}', "submission"),
        ("Help with the command-line interface, in ```bash blocks.", "```bash\nls\n```", "reply"),
        ("Take exactly one of the three actions.\n```bash\nls\n```", "Act: bash\n```bash\nls\n```", "action"),
        ("Use <write_to_file>.", "<write_to_file>\n<content><done></content>\n</write_to_file>", "action"),
        (
            'Give {"action": …}, and read the Observation: line.',
            '```json\n{"action": "Final Answer"}\n```',
            "submission",
        ),
        (
            "Suggest a python coding block, and check the execution result.",
            "```python\nprint(1)\n```",
            "action",
        ),
    ],
)
def test_a_form_counts_only_as_the_agent_was_taught_it(system, text, move):
    assert reading(system).actions.move([Entry("assistant", text)]) == move


def test_a_user_who_pastes_an_error_is_still_a_user():
    chat = reading("Be brief.", "Sort it.", "```python\nsort(x)\n```", "Error:\nNameError: sort")
    assert chat.actions.move([Entry("assistant", "```python\nsorted(x)\n```")]) == "reply"


@pytest.mark.parametrize(
    ("tools", "submits"),
    [
        (["look_up", "Report", "Refusal"], ["Report", "Refusal"]),
        (["extract"], ["extract"]),
        (["bash"], []),
        (["bash", "mcp__docker__stop", "mcp__eval__submit"], ["mcp__eval__submit"]),
        (["read_file", "write_file"], []),
        (["Read", "Write", "done"], ["done"]),
    ],
)
def test_an_agent_that_must_call_a_tool_submits_with_the_class_of_its_answer(tools, submits):
    listed = [{"type": "function", "function": {"name": name}} for name in tools]
    actions = reading("", tools=listed, tool_choice="required").actions
    assert [tool.name for tool in actions.submit_tools()] == submits


def test_only_a_question_that_claims_nothing_is_one():
    assert all(
        map(
            is_question,
            ["Which file?", "Hello! Please provide your order number.", "どのファイルですか\uff1f"],
        )
    )
    answers = [
        "It is Paris. Anything else?",
        "I've fixed it. Should I commit?",
        "Done! Is that all?",
        "It is 42. Would you like an explanation?",
        "Why does it fail? Because x is None. Set it to 0.",
        "SELECT * FROM t WHERE id = ?",
        '{"answer": "42", "follow_up": "Why?"}',
        "Hello.",
    ]
    assert not any(map(is_question, answers))


@pytest.mark.parametrize("form", ["Thinking. {}\n```bash\n{}\n```", "{} RUN {}"], ids=["known", "unknown"])
def test_the_task_the_edits_and_the_last_test_outlast_old_output(form):
    commands = [f"sed -i s/old{n}/new{n}/ app.py" if n % 5 else f"cat part{n}.py" for n in range(60)]
    outputs = ["filler\n" * 600] * 60
    commands[50], outputs[50] = "pytest", "dots\n" * 900 + "2 failed"
    thought = "So. " * 300 if "Thinking" in form else ""
    steps = [
        text
        for pair in zip(commands, outputs, strict=True)
        for text in (form.format(thought, pair[0]), pair[1])
    ]
    request = reading("Each ```bash block will be executed.", task := "Fix it. " * 500, *steps)
    link = memory.resumed(request.caller, request.outline, request.actions, None, -1, "")

    shown = "".join(transcript.render(request.evidence(link, [], [Entry("assistant", "All done.")]), 30_000))

    assert all(text in shown for text in (task, *commands, "2 failed", "[held assistant]\n| All done."))


@pytest.mark.parametrize(
    "system", ["Give one command at a time, in ```sh.", "I run what you write."], ids=["taught", "shown"]
)
def test_the_same_messages_under_another_system_prompt_are_read_afresh(system):
    command = "```sh\nls\n```"
    said = [("user", "Go."), ("assistant", command), ("user", "Observation: a.txt")]
    messages = [{"role": role, "content": text} for role, text in said]

    def move(system):
        body = json.dumps({"model": "m", "system": system, "messages": messages}).encode()
        actions = Reading.of(Policy(), "m", "", {}, Request(PROTOCOLS["anthropic"], body)).actions
        return actions.move([Entry("assistant", command)])

    assert [move(each) for each in ("Be brief.", system, "Be brief.")] == ["reply", "action", "reply"]
