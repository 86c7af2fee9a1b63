from support.projects import case, seatrial, write_project


def test_smoke(model):
    write_project(tests=[case("a", contains="hello"), case("b", contains="bye")])
    ran = seatrial("test", "--json")
    assert ran.json["summary"] == {"total": 2, "passed": 1, "failed": 1, "errored": 0}
