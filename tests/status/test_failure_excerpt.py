from airflow_provider_kueue.state.report import Cause
from airflow_provider_kueue.status.failures import Failure, failure_excerpt

FRAMES = ["\tat io.vertx.core.Stream.lambda$new$0(Http1x.java:452)"] * 100 + ["\t... 12 more"]


def test_a_jvms_frames_make_way_for_its_causes():
    log = ["Exception in thread main: boom", *FRAMES, "Caused by: no disk", *FRAMES]

    assert failure_excerpt("The title:", log).splitlines() == [
        "The title:",
        "Exception in thread main: boom",
        "Caused by: no disk",
    ]


def test_other_logs_keep_their_last_forty_lines():
    log = [f'  File "job.py", line {number}, in main' for number in range(100)]

    assert failure_excerpt("The title:", log).splitlines()[1:] == log[60:]
    assert failure_excerpt("The title:", []) == ""


def test_the_end_of_a_long_line_starts_with_a_whole_word():
    _, line = failure_excerpt("The title:", ["partition " * 1000 + "end"]).splitlines()

    assert set(line.partition(" [...] ")[2].split()) == {"partition", "end"}
    assert len(line) < 2100


def test_a_failure_opens_and_closes_no_group():
    text = str(Failure.of(Cause(kind="Any", text="::group::a"), "exited", "b ::endgroup::"))

    assert text == ": :group::a\nexited\nb : :endgroup::"
