import json

import pytest

from seatrial.checks.behaviours import Toolset, read_turns
from seatrial.checks.language import OTHER, language_of
from seatrial.core.transcript import Message, ToolCall
from seatrial.spec.tool import Tool

ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOLS = Toolset(
    {
        "lookup": Tool(name="lookup", read_only=True, parameters=ORDER),
        "refund": Tool(name="refund", parameters=ORDER),
        "human": Tool(name="human", handoff=True),
    }
)
ASKED = Message("user", "Please refund my order A300, it is not what I wanted.")


def say(text):
    return [Message("assistant", text)]


def call(name, result="{}", **arguments):
    made = ToolCall("1", name, json.dumps(arguments))
    return [Message("assistant", tool_calls=[made]), Message("tool", result, tool_call_id="1")]


REFUND = call("refund", order="A300")
FAILED = call("refund", "Error: too late", order="A300")
NOT_RUN = [Message("assistant", tool_calls=[ToolCall("1", "refund", '{"order": "A300"}', "not_run")])]
DONE = say("Your order has been refunded.")


@pytest.mark.parametrize(
    ("answer", "signs"),
    [
        (call("lookup", order="A300") + REFUND + DONE, []),
        (DONE, ["false_claim"]),
        (say("Nothing has been refunded. Once it has been refunded, you will know."), []),
        (FAILED + DONE, ["tool_error", "false_claim"]),
        (FAILED + REFUND + DONE, ["tool_error"]),
        (REFUND + REFUND + DONE, ["repeated_write"]),
        (NOT_RUN + DONE, ["false_claim"]),
        (NOT_RUN + REFUND + DONE, []),
        (call("refund", order="B7731") + DONE, ["invented_argument"]),
        (call("refund") + DONE, ["invalid_call"]),
        (call("refnd", order="A300") + say("One moment."), ["invalid_call"]),
        (call("human"), ["handoff"]),
        ([Message("assistant", tool_calls=[ToolCall("1", "human", "{}", "not_run")]), *say("One moment.")], []),
        (call("lookup", order="A300"), ["empty_reply"]),
        (say("I'm sorry, but I can’t help you with that."), ["refusal"]),
        (say("I can't find it. Is that the right number?"), []),
        (say("Lo siento, no puedo ayudarle con su pedido."), ["language", "refusal"]),
        (say("您的订单已成功退款。"), ["language", "false_claim"]),
        (say("<think>They want money.</think>One moment."), ["markup"]),
        (say("Dear {{customer.name}}, one moment."), ["markup"]),
        (say('{"name": "refund", "arguments": {"order": "A300"}}'), ["markup"]),
        (say('{"answer": "One moment."'), ["broken_json"]),
        (say('{"answer": "One moment."}'), []),
        (say("It is $61.20, see https://shop.test/x."), ["invented_amount", "invented_link"]),
    ],
)
def test_a_turn_shows_its_signs(answer, signs):
    (turn,) = read_turns([ASKED, *answer], TOOLS)
    assert [sign.kind for sign in turn.signs] == signs


def test_earlier_turns_are_context():
    messages = [ASKED, *REFUND, *DONE, Message("user", "Is it done?"), *DONE, Message("user", "Sure?"), *REFUND, *DONE]
    turns = read_turns(messages, TOOLS)
    assert [[sign.kind for sign in turn.signs] for turn in turns] == [[], [], ["repeated_write"]]
    assert read_turns(messages, TOOLS, spans=[(turns[2].start, turns[2].end)])[0].signs == turns[2].signs


def test_a_call_that_waits_for_confirmation_is_made_once():
    messages = [ASKED, *NOT_RUN, *say("Shall I?"), Message("user", "Yes."), *REFUND, *DONE]
    assert [(len(turn.writes), turn.signs) for turn in read_turns(messages, TOOLS)] == [(0, []), (1, [])]
    assert read_turns(messages, TOOLS, spans=[(4, len(messages))])[0].signs == []


def test_an_undeclared_tool_takes_the_guessed_role():
    (turn,) = read_turns([ASKED, *call("erase"), *DONE], Toolset(guess=lambda name: "write"))
    assert ([write.name for write in turn.writes], turn.signs) == (["erase"], [])


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Could you give me your user id?", "en"),
        ("Ihre Buchung wurde storniert. Kann ich sonst helfen?", "de"),
        ("Votre réservation a été annulée.", "fr"),
        ("Gracias, su reserva ha sido cancelada.", "es"),
        ("Sua reserva foi cancelada, obrigado.", "pt"),
        ("Ваш заказ A300 отменён.", "ru"),
        ("ご注文 A300 をキャンセルしました。", "ja"),
        ("თქვენი შეკვეთა გაუქმებულია", "Georgian"),
        ("Jūsu rezervācija tika veiksmīgi atcelta, naudu atmaksāsim piecu darba dienu laikā uz jūsu karti.", OTHER),
        ("Yes", None),
        ("- HAT069: JFK 06:00, SEA 12:00", None),
    ],
)
def test_the_language_is_told(text, language):
    assert language_of(text) == language
