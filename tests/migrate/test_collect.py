import pytest

from beam_s3sink import S3Connection

from .samples import QUEUE, SECRET, collect_job

JOB = collect_job()


@pytest.mark.parametrize(
    "text",
    [
        JOB,
        collect_job(inside=True),
        "\ufeff// nightly\r\n" + JOB.replace("\n", "\r\n"),
        f'{{"data": {collect_job(inside=True, id="7", scheduled=True, eventExtraFields=None)},\n}}',
        JOB.replace('"trail",', '"trail"'),
        f'curl -X POST "https://dsp.invalid/jobs/" \\\n  -H "Authorization: Bearer {SECRET}" \\\n  -d \'{JOB}\'\n',
    ],
    ids=["request", "inside parameters", "as saved on Windows", "answer", "comma missing", "curl"],
)
def test_layouts_agree(read, text):
    plan = read("job.JSON", text)
    assert plan.source.arguments == {
        **{"queue_url": QUEUE, "until_empty": True, "filetype": "json", "json_field": "Records", "workers": 3},
        "connection": S3Connection(access_key_id="reader-key-id", secret_access_key=SECRET),
    }
    assert (plan.schedule, plan.sinks) == ("*/10 2 * * 1-5", [])
    assert SECRET not in repr(plan)


def test_the_field_is_dropped_unless_the_type_is_json(read):
    plan = read("job.json", collect_job(filetype="auto"))
    assert "json_field" not in plan.source.arguments
    assert any("field is dropped" in note for note in plan.notes)


def test_a_paused_job_has_no_schedule(read):
    assert read("job.json", collect_job(scheduled=False)).schedule is None


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (collect_job(connectorID="azure"), "line 3: connectorID must be aws-s3"),
        (collect_job(schedule="* * * * * date"), "line 4: schedule must be five crontab fields"),
        (collect_job(schedule="* * * *\n*"), "schedule must be five"),
        (collect_job(eventExtraFields=[{"name": "a"}]), "eventExtraFields is not supported"),
        (collect_job(scalePolicy={"dynamic": {}}), "dynamic is not supported"),
        (collect_job(scalePolicy={"static": {"workers": 0}}), "workers must be 1 or more"),
        (collect_job(inside=True, filetype="csv"), "filetype is given twice"),
        (collect_job(f"https://me:{SECRET}@sqs.invalid/1/q"), "sqs_queue_url must be the address"),
        (JOB.replace("aws_secret_access_key", "aws_secret"), "aws_secret is not supported"),
        (JOB.replace(f'{SECRET}"', SECRET), "line 10: the file has a syntax error"),
        ("", "ends too soon"),
        ("[]", "must be a mapping"),
    ],
    ids=lambda value: value[-30:],
)
def test_refusals_name_the_cause_and_no_secret(refusal, text, said):
    message = refusal("job.json", text)
    assert said in message
    assert SECRET not in message


def test_an_unknown_extension_is_refused(refusal):
    assert "must end in .spl2" in refusal("job.txt", JOB)
