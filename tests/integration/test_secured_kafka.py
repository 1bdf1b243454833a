"""TLS, SASL, ACLs and tight limits, on an Apache Kafka node of these tests' own.

The node has the StandardAuthorizer. Each command must work with the least ACLs that the manual lists, and
stop if one is taken away. The certificates come from a private authority, the OAuth tokens are unsigned, and
the token endpoint is the tests' own.
"""

import json
from types import SimpleNamespace

import pytest

from tests.support.deployment import Deployment
from tests.support.doctor import Report, closed_port, turn
from tests.support.in_process import call
from tests.support.processes import afterwit
from tests.support.scripted_model import ScriptedModel
from tests.support.secured_kafka import KEY_PASSWORD, PASSWORD, USER, SecuredKafka, token
from tests.support.token_endpoint import TokenEndpoint
from tests.support.turns import by_trace, feedback, half_sent, plain_turn

WRONG = "wrong" + "-pass-43"
CA = "--tls-ca-file {files}/ca.pem"
SIGN_IN = f"--sasl-username {USER} --sasl-password {PASSWORD}"
WRONG_SIGN_IN = f"--sasl-username {USER} --sasl-password {WRONG}"
CERTIFICATE = "--tls-cert-file {files}/client.pem --tls-key-file {files}/client.key"
LOCKED = "--tls-cert-file {files}/client.pem --tls-key-file {files}/locked.key --tls-key-password"
DRAIN = ["--drain", "--metrics-port", "0", "--commit-interval", "0.05"]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    node = SecuredKafka(tmp_path_factory.mktemp("secured-kafka"))
    node.file("token").write_text(token() + "\n")
    node.file("expired").write_text(token(lifetime=-3600))
    node.file("empty").write_text("")
    try:
        yield node.start()
    finally:
        node.stop()


@pytest.fixture
def events(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_text("".join(json.dumps(event) + "\n" for event in turn("turn-1")))
    return path


def connection(node, listener, flags):
    return [
        "--brokers",
        node.listeners[listener],
        *(word.format(files=node.directory) for word in flags.split()),
    ]


def assert_stopped(result, *causes):
    assert result.returncode == 2, result.stderr
    (message,) = (line for line in result.stderr.splitlines() if line.startswith("afterwit: "))
    for cause in causes:
        assert cause in message
    for unwanted in ("Traceback", PASSWORD, KEY_PASSWORD, WRONG, token()[:30]):
        assert unwanted not in result.stdout + result.stderr


def assert_sends_and_reflects(node, flags, events):
    topic, output = node.name("events"), node.name("reflections")
    sent = call("send", events, *flags, "--topic", topic, "--partitions", 1)
    assert sent.returncode == 0, sent.stderr
    ran = call("run", *flags, "--topic", topic, "--output", output, "--dead-letters", "letters", *DRAIN)
    assert ran.returncode == 0, ran.stderr
    assert [each["telemetry_ref"]["trace_id"] for each in node.read(output)] == ["turn-1"]


def test_doctor_creates_not_even_the_internal_topics_of_a_new_cluster(node):
    """It is first, because only a node that no consumer has used lacks them."""
    topic = node.topic(partitions=1)
    admin = node.admin()
    before = set(admin.list_topics(timeout=10).topics)
    report = Report(*connection(node, "SASLTLS", f"{CA} {SIGN_IN}"), "--topic", topic)
    assert not report.problems
    assert "SASL_SSL, signed in with PLAIN" in report.says("broker", "ok")
    assert set(admin.list_topics(timeout=10).topics) == before


def test_doctor_names_a_session_timeout_that_the_broker_refuses(node):
    report = Report("--brokers", node.address, "--session-timeout", 2)
    assert "refuses a session timeout of 2 s" in report.says("broker", "problem")


WAYS_IN = {
    "TLS": ("TLS", CA),
    "mutual TLS": ("MUTUAL", f"{CA} {LOCKED} {KEY_PASSWORD}"),
    "PLAIN": ("SASL", SIGN_IN),
    "PLAIN over TLS": ("SASLTLS", f"{CA} {SIGN_IN}"),
    "SCRAM-SHA-256": ("SASL", f"{SIGN_IN} --sasl-mechanism SCRAM-SHA-256"),
    "SCRAM-SHA-512 over TLS": ("SASLTLS", f"{CA} {SIGN_IN} --sasl-mechanism SCRAM-SHA-512"),
    "a token file over TLS": ("SASLTLS", CA + " --oauth-token-file {files}/token"),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_send_and_run_work_with(way, node, events):
    assert_sends_and_reflects(node, connection(node, *WAYS_IN[way]), events)


def test_send_and_run_work_with_a_token_endpoint_and_each_asks_it_once(node, events):
    with TokenEndpoint(certificate=node.file("broker.store")) as endpoint:
        flags = f"{CA} {SIGN_IN} --oauth-token-url {endpoint.url} --oauth-scope kafka"
        assert_sends_and_reflects(node, connection(node, "SASLTLS", flags), events)
    assert [form["scope"] for form in endpoint.granted] == ["kafka", "kafka"]


def test_an_endpoint_that_wants_the_secret_in_the_form_gets_it_and_old_tokens_are_renewed(node, events):
    with TokenEndpoint(secret_in="form", lifetime=0) as endpoint:
        result = call(
            "send", events, *connection(node, "SASL", f"{SIGN_IN} --oauth-token-url {endpoint.url}")
        )
    assert result.returncode == 0, result.stderr
    assert len(endpoint.granted) > 1


REFUSALS = {
    "a wrong PLAIN password": ("SASL", WRONG_SIGN_IN, "refuses the user name or password"),
    "a wrong SCRAM password": (
        "SASL",
        f"{WRONG_SIGN_IN} --sasl-mechanism SCRAM-SHA-256",
        "refuses the user name or password",
    ),
    "a wrong mechanism": (
        "SASL",
        f"{SIGN_IN} --sasl-mechanism SCRAM-SHA-512",
        "OAUTHBEARER, PLAIN, SCRAM-SHA-256, not SCRAM-SHA-512",
    ),
    "no password": ("SASL", f"--sasl-username {USER}", "needs --sasl-username and --sasl-password"),
    "PLAIN with only a token": (
        "SASL",
        "--sasl-mechanism PLAIN --oauth-token-file {files}/token",
        "PLAIN needs",
    ),
    "an expired token": ("SASL", "--oauth-token-file {files}/expired", "refuses the OAuth token"),
    "an empty token file": ("SASL", "--oauth-token-file {files}/empty", "must hold one token"),
    "a key for a token file": ("SASL", "--oauth-token-file {files}/client.key", "must hold one token"),
    "another authority": ("TLS", "--tls-ca-file {files}/other-ca.pem", "is not trusted"),
    "the system's authorities": ("TLS", "--security-protocol SSL", "is not trusted"),
    "a key for an authority": ("TLS", "--tls-ca-file {files}/client.key", "holds no usable certificate"),
    "no client certificate": ("MUTUAL", CA, "wants a client certificate"),
    "a stranger's certificate": (
        "MUTUAL",
        f"{CA} {CERTIFICATE.replace('client', 'stranger')}",
        "wants a client certificate that it trusts",
    ),
    "a wrong key password": ("MUTUAL", f"{CA} {LOCKED} {WRONG}", "--tls-key-file and its password"),
    "a key without its certificate": (
        "MUTUAL",
        CA + " --tls-key-file {files}/client.key",
        "needs --tls-cert-file",
    ),
    "plaintext to TLS": ("TLS", "", "speaks TLS, not PLAINTEXT"),
    "plaintext to SASL": ("SASL", "", "set --security-protocol SASL_PLAINTEXT, and give credentials"),
    "unencrypted SASL to TLS": ("SASLTLS", SIGN_IN, "speaks TLS, not SASL_PLAINTEXT"),
    "TLS alone to SASL": ("SASLTLS", CA, "set --security-protocol SASL_SSL, and give credentials"),
    "TLS to plaintext": ("PLAINTEXT", CA, "speaks PLAINTEXT, not SSL"),
    "SASL to plaintext": ("PLAINTEXT", SIGN_IN, "speaks PLAINTEXT, not SASL_PLAINTEXT"),
    "SASL to TLS alone": ("TLS", f"{CA} {SIGN_IN}", "speaks SSL, not SASL_SSL"),
    "TLS to unencrypted SASL": ("SASL", f"{CA} {SIGN_IN}", "set --security-protocol SASL_PLAINTEXT"),
}


@pytest.mark.parametrize("mistake", REFUSALS)
def test_run_stops_and_names_the_cause_of(mistake, node):
    listener, flags, cause = REFUSALS[mistake]
    assert_stopped(call("run", *connection(node, listener, flags), *DRAIN), cause)


def test_a_certificate_for_another_host_is_not_trusted(node, events):
    address = node.listeners["TLS"].replace("127.0.0.1", "127.1")  # The same address, by another name.
    result = call("send", events, "--brokers", address, "--tls-ca-file", node.file("ca.pem"))
    assert_stopped(result, "not trusted", "mismatch")


def test_a_password_in_the_address_is_refused_and_not_repeated(node, events):
    assert_stopped(call("send", events, "--brokers", f"{USER}:{PASSWORD}@{node.address}"), "takes HOST:PORT")


def test_a_password_from_the_environment_is_in_no_line_of_a_debug_log(node, events):
    flags = connection(node, "SASL", f"--sasl-username {USER} --log-level debug")
    result = afterwit("send", events, *flags, env={"AFTERWIT_SASL_PASSWORD": WRONG})
    assert_stopped(result, "refuses the user name or password")


@pytest.mark.parametrize(
    ("sign_in", "body", "cause"),
    [
        (WRONG_SIGN_IN, None, "the token endpoint answered 401 (invalid_client)"),
        (SIGN_IN, b"<html>Sign in</html>", "holds no access_token"),
        (SIGN_IN, b'{"access_token": null}', "holds no access_token"),
    ],
    ids=["wrong secret", "a page", "no token"],
)
def test_a_token_endpoint_that_gives_no_token_is_named(sign_in, body, cause, node, events):
    with TokenEndpoint(body=body) as endpoint:
        flags = connection(node, "SASL", f"{sign_in} --oauth-token-url {endpoint.url}")
        assert_stopped(call("send", events, *flags), cause)


def test_a_token_endpoint_that_is_down_or_untrusted_is_named(node, events):
    with TokenEndpoint(certificate=node.file("broker.store")) as endpoint, closed_port() as address:
        down = f"http://{address}/token"
        for url, cause in (
            (endpoint.url, "certificate is not trusted"),
            (down, "cannot reach the token endpoint"),
        ):
            flags = connection(node, "SASL", f"{SIGN_IN} --oauth-token-url {url}")
            assert_stopped(call("send", events, *flags), cause)
    assert not endpoint.granted


@pytest.fixture
def names(node):
    """Topics that exist, with a turn and an unreadable record in the input, and a new group."""
    names = SimpleNamespace(group=node.name("group"))
    for topic in ("input", "output", "letters"):
        setattr(names, topic, node.topic(topic, partitions=1))
    names.feedback = node.topic("feedback", partitions=1)
    node.produce(names.input, [*turn("turn-1"), (b"junk", b"not an event")])
    names.flags = ["--group", names.group, "--dead-letters", names.letters]
    names.run = ["--topic", names.input, "--output", names.output, *names.flags, *DRAIN]
    names.run += ["--feedback-output", names.feedback]
    names.grants = {
        "feedback": ("Write", "topic", names.feedback),
        "input": ("Read", "topic", names.input),
        "output": ("Write", "topic", names.output),
        "dead-letters": ("Write", "topic", names.letters),
        "group": ("Read", "group", names.group),
        "transactions": ("Write", "id", f"{names.group}.{names.input}.*"),
    }
    return names


def weakened(grants, grant, describe):
    """Without `grant`, or with only Describe in its place."""
    return [each for each in grants if each != grant] + [("Describe", *grant[1:])] * describe


def assert_needs_exactly(node, words, grants):
    """With one grant less the command stops and names it, and with all it works."""
    for grant in grants:
        result = call(*words, *node.allow(weakened(grants, grant, describe=True)))
        assert_stopped(result, "denies", grant[2].removesuffix("*"))
    result = call(*words, *node.allow(grants))
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.parametrize("describe", [False, True], ids=["at all", "beyond Describe"])
@pytest.mark.parametrize("check", ["input", "output", "feedback", "dead-letters", "group", "transactions"])
def test_run_stops_and_doctor_says_why_with_no_access_to(check, describe, node, names):
    grant = names.grants[check]
    user = node.allow(weakened(names.grants.values(), grant, describe))
    report = Report(*names.run, *user)
    assert report.problems == {check}
    assert f"denies {grant[0]} on" in report.says(check, "problem")
    assert_stopped(call("run", *names.run, *user), "denies", grant[2].removesuffix("*"))


def test_run_works_with_its_six_grants_and_doctor_agrees(node, names):
    user = node.allow(names.grants.values())
    node.produce(names.input, [feedback("turn-1")])
    result = call("run", *names.run, *user)
    assert result.returncode == 0, result.stderr
    assert [len(node.read(each)) for each in (names.output, names.feedback, names.letters)] == [1, 1, 1]
    report = Report(*names.run, *user)
    assert not report.problems
    assert "unencrypted" in report.says("broker", "warning")
    assert "denies Read and Write" in report.says("state", "warning")
    assert "DescribeConfigs" in report.says("input", "skipped")
    assert "a lag of 0" in report.says("group", "ok")


def test_at_least_once_needs_no_transactional_id(node, names):
    del names.grants["transactions"]
    flags = [*names.run, *node.allow(names.grants.values()), "--delivery", "at-least-once"]
    assert not Report(*flags).problems
    assert call("run", *flags).returncode == 0
    assert len(node.read(names.output)) == 1


def test_doctor_names_every_missing_grant_at_once(node, names):
    assert Report(*names.run, *node.allow([])).problems == set(names.grants)


def test_run_goes_on_without_a_state_topic_that_it_may_not_read(node, names):
    state = node.topic("state", partitions=2, **{"cleanup.policy": "compact"})
    read, write = ("Read", "topic", state), ("Write", "topic", state)
    with ScriptedModel() as model:
        flags = [*names.run, "--state-topic", state, *model.flags]
        writer = node.allow([*names.grants.values(), write])
        assert "denies Read" in Report(*flags, *writer).says("state", "warning")
        result = call("run", *flags, *writer)
        assert result.returncode == 0, result.stderr
        assert f"denies Read on topic {state}" in result.stderr
        assert (len(node.read(names.output)), node.messages(state)) == (1, [])
        node.produce(names.input, turn("turn-2"))
        result = call("run", *flags, *node.allow([*names.grants.values(), read, write]))
    assert result.returncode == 0, result.stderr
    assert node.messages(state)


def test_a_missing_output_topic_needs_create(node, names):
    output = node.name("missing")
    grants = [*names.grants.values(), ("Write", "topic", output)]
    flags = [*names.run, "--output", output]
    user = node.allow(grants)
    assert "Create permission is missing" in Report(*flags, *user).says("output", "problem")
    assert_stopped(call("run", *flags, *user), output, "refuses to create it")
    user = node.allow([*grants, ("Create", "topic", output)])
    assert "will create it" in Report(*flags, *user).says("output", "ok")
    assert call("run", *flags, *user).returncode == 0
    assert len(node.read(output)) == 1


def test_bridge_needs_the_grants_of_run_but_for_feedback(node, names):
    del names.grants["feedback"]
    words = ["bridge", "--source", names.input, "--topic", names.output, *names.flags, *DRAIN]
    assert_needs_exactly(node, words, list(names.grants.values()))
    assert (len(node.read(names.output)), len(node.read(names.letters))) == (3, 1)


def test_send_needs_only_write(node, events):
    topic = node.topic(partitions=1)
    assert_needs_exactly(node, ["send", events, "--topic", topic], [("Write", "topic", topic)])
    assert len(node.read(topic)) == 3


def test_replay_explain_and_lessons_learn_need_only_their_topics(node, names, tmp_path):
    read_input, read_output = names.grants["input"], ("Read", "topic", names.output)
    replay, output = ["replay", "--topic", names.input], ["--output", names.output]
    assert_needs_exactly(node, [*replay, *output], [read_input, names.grants["output"]])
    assert "turn-1" in call(*replay, *node.allow([read_input])).stdout
    only = ["--only-reason", "no_model", "--reflections", names.output]
    assert "turn-1" in assert_needs_exactly(node, [*replay, *only], [read_input, read_output]).stdout
    explain = ["explain", "turn-1", "--topic", names.input, *output]
    assert "timed out" in assert_needs_exactly(node, explain, [read_input, read_output]).stdout
    learn = ["learn", "--drain", "--db", tmp_path / "lessons.db", *output]
    learn += ["--feedback-output", names.feedback]
    grants = [read_output, ("Read", "topic", names.feedback)]
    assert "1 counted" in assert_needs_exactly(node, learn, grants).stderr


def test_a_low_limit_on_offset_metadata_sends_the_checkpoint_to_the_state_topic(node):
    deployment, (starts, rests) = Deployment(node, partitions=1), half_sent(2500)
    deployment.send(starts)
    assert "offset.metadata.max.bytes" in deployment.drain("--session-timeout", 6).stderr
    assert ":spilled:" in deployment.committed()[1]
    deployment.send(rests)
    deployment.drain("--session-timeout", 6)
    assert {each["tool_calls"] for each in by_trace(deployment.reflections(2500)).values()} == {2}


def test_no_request_passes_the_brokers_limit_however_many_partitions_it_is_for(node):
    deployment, source = Deployment(node, partitions=12), node.topic(partitions=1)
    events = [plain_turn(f"t{n}")[0] | {"text": "x" * 20_000} for n in range(300)]
    node.produce(source, [*events, events[0] | {"text": "x" * 600_000}], **{"batch.size": 100_000})
    flags = ["--source", source, "--group", deployment.group, "--max-request-bytes", "500KiB", *DRAIN]
    result = call("bridge", *deployment.reading, *flags, "--request-timeout", 30, "--max-idle-time", 100)
    assert (result.returncode, "starting again" in result.stderr) == (0, False)
    assert len(node.read(deployment.topic)) == 300
    assert [letter["cause"] for letter in node.read(f"{source}-dead-letters")] == ["too_large"]
