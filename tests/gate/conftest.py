import pytest
from support.projects import case, write_project


@pytest.fixture
def shop(model):
    """Writes projects for an agent that says "fine", except to a message that its prompt lists after BREAK."""

    def answer(request):
        return "broken" if request.user in request.system.partition("BREAK")[2].split() else "fine"

    def write(file="seatrial.yaml", /, prompt="Help.", names=("refund", "hours"), **sections):
        defaults = {"tests": [case(name, contains=["fine"]) for name in names], "red_team": {"enabled": False}}
        return write_project(file, agent={"system_prompt": prompt}, **defaults | sections)

    model.script = answer
    return write
