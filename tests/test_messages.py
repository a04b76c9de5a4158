from pathlib import Path

import pytest
from pydantic import ValidationError

from rolecall import Action, Memory, Message, Role, Team, UserRequirement, run
from rolecall.messages import message_from
from rolecall.testing import ScriptedLLM
from tests.kit import Say, Vote, contents, doing, saying

pytestmark = pytest.mark.anyio


def test_a_message_is_a_frozen_value_with_an_id_and_defaults():
    message = Message("hi")
    assert (message.role, message.cause_by, message.send_to, message.wake) == (
        "user",
        "UserRequirement",
        set(),
        True,
    )
    assert str(message) == repr(message) == "user: hi"
    assert message.id != Message("hi").id
    with pytest.raises(ValidationError):
        message.content = "no"


@pytest.mark.parametrize("cause", [Say, Say(), "Say"])
def test_a_cause_is_stored_as_a_name(cause):
    assert Message("", cause_by=cause).cause_by == "Say"


def test_addressees_are_stored_as_a_set_of_names_in_copies_too():
    ann = Role(name="Ann")
    assert Message("", send_to="Ann").send_to == Message("", send_to=ann).send_to == {"Ann"}
    assert Message("", send_to=[ann, "Bo"], sent_from=ann).send_to == {"Ann", "Bo"}
    assert Message("").model_copy(update={"send_to": "Ann"}).send_to == {"Ann"}


def test_a_public_message_stays_public_through_json_and_copying():
    message = Message("hi")
    assert Message.model_validate_json(message.model_dump_json()) == message
    assert not Message("again", send_to=message.send_to).send_to
    assert not Message("all", send_to="<all>").send_to


def test_instruct_content_is_any_model_and_nothing_else():
    assert Message("", instruct_content=Vote(name="a")).model_dump()["instruct_content"] == {"name": "a"}
    with pytest.raises(ValidationError, match="pydantic model"):
        Message("", instruct_content={"name": "a"})


def test_memory_takes_a_message_once_and_finds_it_by_action_and_role():
    one, two = Message("1"), Message("2", role="Cook", cause_by=Say(name="Shout"), sent_from="Ann")
    memory = Memory([one, two, one])
    assert (memory.get(), memory.get(1), memory.get(9)) == ([one, two], [two], [one, two])
    assert memory.get_by_action(Say) == memory.get_by_action("Shout") == [two]
    assert memory.get_by_role("Cook") == memory.get_by_role(Role(name="Ann")) == [two]


def test_a_list_from_memory_is_the_callers_own():
    memory = Memory([Message("1")])
    memory.get().clear()
    kept = memory.get()
    memory.add(Message("2"))
    assert (contents(memory.get()), contents(kept)) == (["1", "2"], ["1"])


async def test_a_turn_fills_in_what_a_message_leaves_unset():
    async def job(role):
        return Message("x")

    async def explicit(role):
        return Message("x", role="user", cause_by="Mine", sent_from="Ghost")

    filled = await doing(job, "Ann", profile="Cook").run("go")
    assert (filled.role, filled.cause_by, filled.sent_from) == ("Cook", "Say", "Ann")
    kept = await doing(explicit).run("go")
    assert (kept.role, kept.cause_by, kept.sent_from) == ("user", "Mine", "Ghost")


@pytest.mark.parametrize("through", [lambda role: role, lambda role: role.rc.env])
async def test_a_message_published_and_then_returned_is_signed_and_sent_once(through):
    async def job(role):
        through(role).publish_message(message := Message("x"))
        return message

    ann = doing(job, "Ann")
    result = await run(Team([ann]), "go")
    assert [m.sent_from for m in result.messages] == [m.sent_from for m in ann.get_memories()] == ["", "Ann"]


async def test_copies_of_one_message_reach_each_addressee():
    async def job(role):
        draft = Message("x")
        for name in "BC":
            role.publish_message(draft.model_copy(update={"send_to": name}))

    result = await run(Team([doing(job), saying("B", watch=[]), saying("C", watch=[])]), "go")
    assert sorted(contents(result.messages[3:])) == ["from B", "from C"]


async def test_returning_an_old_message_says_it_anew_and_leaves_memory_as_it_was():
    async def job(role):
        return role.get_memories()[0]

    role = doing(job, "Ann")
    await role.run("first")
    await role.run("second")
    assert list(map(str, role.get_memories())) == ["user: first", "Ann: first", "user: second", "Ann: first"]


@pytest.mark.parametrize("wrap", [lambda role: role, lambda role: Team([role])])
async def test_one_message_object_can_be_the_task_twice(wrap):
    target, task, llm = wrap(Role()), Message("hi"), ScriptedLLM(["a", "b"])
    await run(target, task, llm=llm)
    await run(target, task, llm=llm)
    assert [m["content"] for m in llm.requests[1].messages] == ["hi", "a", "hi"]


async def test_a_colleague_called_assistant_is_still_somebody_else():
    llm = ScriptedLLM(["ok"])
    await run(Team([saying("A", profile="assistant"), Role(name="B", watch="A")]), "go", llm=llm)
    assert llm.requests[0].messages[-1] == {"role": "user", "content": "A: from A"}


@pytest.mark.parametrize("actions", [[], [Action(name="Look", instruction="Describe it.")]])
async def test_images_reach_the_model(actions):
    Path("dot.png").write_bytes(b"png")
    llm = ScriptedLLM(["a dot"])
    task = Message("What?", images=[Path("dot.png"), "https://example.com/a.png"])
    await run(Role(actions=actions), task, llm=llm)
    urls = [part["image_url"]["url"] for part in llm.requests[0].messages[0]["content"][1:]]
    assert urls == ["data:image/png;base64,cG5n", "https://example.com/a.png"]


@pytest.mark.parametrize("name", ["photo.jpg", "photo.webp", "photo"])
def test_a_picture_s_type_comes_from_its_content_whatever_its_name(name):
    Path(name).write_bytes(b"RIFF0000WEBP")
    assert Message(images=Path(name)).images == ("data:image/webp;base64,UklGRjAwMDBXRUJQ",)


@pytest.mark.parametrize("image", ["dot.png", Path("missing.png"), Path("notes.txt"), Path("paper.png")])
def test_a_bad_image_is_refused_by_name(image):
    Path("notes.txt").write_bytes(b"Notes.")
    Path("paper.png").write_bytes(b"%PDF-1.7")
    with pytest.raises(ValidationError, match=str(image)):
        Message("", images=[image])


def test_a_roles_plain_text_is_the_message_that_validation_would_make():
    quick = message_from("Ann", "Writer", "hi", UserRequirement())
    fields = {name: getattr(quick, name) for name in ("id", "role", "sent_from", "cause_by", "cause_types")}
    validated = Message("hi", **fields)
    assert (quick, quick.model_fields_set) == (validated, validated.model_fields_set)
    assert quick.model_copy(update={"wake": False}).model_fields_set > quick.model_fields_set
