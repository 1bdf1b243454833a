"""Checks the Compose file, the manifests and the Dockerfile with the tools that need no container engine.

    PATH=$(.ci/tools):$PATH pytest tests/integration/test_{deployment,monitoring}.py
    AFTERWIT_TEST_IMAGE=1 pytest tests/integration/test_deployment.py -k build_stage    # not in CI

Each service's command, variables, files and health check come from Compose's own reading of the file
(`docker-compose config` 5.5.1). It runs as a plain process on a loopback address of its own, with a scripted
model. Kafka 4.4.0 gets the Compose settings through the image's own setup class, but not its shell scripts.
The manifests go through `kubectl kustomize`, the strict schemas of Kubernetes 1.37, and afterwit's own
parsing of each container's settings.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from afterwit.cli.command import add_arguments, load_options, variable_of
from afterwit.cli.main import commands_under
from afterwit.policies.loading import load_policies
from tests.support.data import ROOT
from tests.support.scripted_model import ScriptedModel
from tests.support.spans import retried
from tests.support.stack import REQUIRED, TOKENS, compose_config, compose_services, program, run

DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
SECONDS_PAST_SHUTDOWN_TIMEOUT = 10


def options_of(words, variables):
    """What afterwit makes of a command line. It would ignore a misspelt variable, so that fails here."""
    commands = dict(commands_under(words[0]))
    subname = "" if "" in commands else words[1]
    options, flags = commands[subname].options, words[1 + bool(subname) :]
    known = {variable_of(name, field) for name, field in options.model_fields.items()}
    assert {name for name in variables if name.startswith("AFTERWIT_")} <= known
    parser = argparse.ArgumentParser(allow_abbrev=False)
    add_arguments(parser, options)
    return load_options(options, parser.parse_args(flags), variables)


def seconds_to_stop(options):
    return getattr(options, "shutdown_timeout", 0) + SECONDS_PAST_SHUTDOWN_TIMEOUT


@pytest.fixture(scope="module")
def services():
    return compose_services()


@pytest.fixture(scope="module")
def manifests():
    return run("kubectl", "kustomize", DEPLOY / "kubernetes")


def of_kind(manifests, *kinds):
    return [document for document in yaml.safe_load_all(manifests) if document["kind"] in kinds]


def containers(manifests):
    for workload in of_kind(manifests, "Deployment"):
        pod = workload["spec"]["template"]["spec"]
        for container in pod["containers"]:
            yield pod, container


@pytest.mark.parametrize("token", REQUIRED)
def test_compose_refuses_to_start_without_a_token_or_password(token):
    done = compose_config(REQUIRED | {token: ""})
    assert done.returncode != 0
    assert f"{token} is missing" in done.stderr


def test_every_image_is_pinned_to_a_release(services):
    inline = "".join(service.get("build", {}).get("dockerfile_inline", "") for service in services.values())
    images = {service["image"] for service in services.values() if "image" in service}
    images |= set(re.findall(r"^FROM (?!base\b)(\S+)", DOCKERFILE + inline, re.MULTILINE))
    assert len(images) == 7
    assert [image for image in images if not re.search(r":v?\d+\.\d+\.\d+|^postgres:\d+\.\d+", image)] == []


def test_the_images_of_kafka_and_the_collector_are_the_releases_that_the_tests_run(services):
    assert (
        f"KAFKA_VERSION:-{services['kafka']['image'].partition(':')[2]}}}"
        in (DEPLOY / "local-kafka").read_text()
    )
    release = re.search(r"contrib:(\S+)", services["collector"]["build"]["dockerfile_inline"])[1]
    assert f"kafkaexporter v{release}" in (ROOT / "tests/support/collector-build.yaml").read_text()


def test_ports_are_published_on_loopback_only(services):
    assert {port.get("host_ip") for each in services.values() for port in each.get("ports", ())} == {
        "127.0.0.1"
    }


def test_every_service_that_stays_has_a_health_check_and_traffic_is_optional(services):
    assert {name for name, service in services.items() if "healthcheck" not in service} == {
        "topics",
        "upgrade",
        "traffic",
    }
    assert {name for name, service in services.items() if "profiles" in service} == {"traffic"}


def test_compose_gives_afterwit_valid_settings_and_time_to_stop(services):
    ours = [
        each for each in services.values() if each.get("build", {}).get("dockerfile") == "deploy/Dockerfile"
    ]
    assert len(ours) == 7
    for service in ours:
        options = options_of(service["command"], service.get("environment", {}))
        assert getattr(options, "model", None) is None
        assert int(service["stop_grace_period"].removesuffix("s")) > seconds_to_stop(options)


def test_the_model_key_and_the_review_token_go_only_to_those_that_need_them():
    services = compose_services(OPENAI_API_KEY="made" + "-up")

    def holders(variable):
        return {name for name, service in services.items() if service.get("environment", {}).get(variable)}

    assert holders("OPENAI_API_KEY") == {"consumer-1", "consumer-2", "learner"}
    assert holders("PGPASSWORD") == {"upgrade", "lessons", "learner"}
    assert holders("AFTERWIT_REVIEW_TOKEN") == {"lessons"}


def test_grafana_is_provisioned_with_the_dashboard_and_with_prometheus(services):
    grafana = services["grafana"]
    mounted = {Path(volume["source"]).name: volume["target"] for volume in grafana["volumes"]}
    assert set(mounted) == {file.name for file in (DEPLOY / "grafana").iterdir()}
    assert grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"] == mounted["dashboard.json"]
    (provider,) = yaml.safe_load((DEPLOY / "grafana/provider.yaml").read_text())["providers"]
    assert Path(provider["options"]["path"]) == Path(mounted["dashboard.json"]).parent
    (source,) = yaml.safe_load((DEPLOY / "grafana/datasource.yaml").read_text())["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"


def test_the_manifests_fit_the_strict_kubernetes_schemas_and_a_misspelt_field_would_not(manifests, tmp_path):
    right, wrong = tmp_path / "right.yaml", tmp_path / "wrong.yaml"
    right.write_text(manifests)
    wrong.write_text(
        yaml.safe_dump_all(of_kind(manifests.replace("livenessProbe", "livenesProbe"), "Deployment")[:1])
    )
    assert run("kubernetes-validate", "--strict", right).count("passed") == len(manifests.split("\n---\n"))
    refused = subprocess.run(
        [program("kubernetes-validate"), "--strict", wrong], capture_output=True, text=True
    )
    assert refused.returncode != 0
    assert "livenesProbe" in refused.stdout + refused.stderr


def test_each_container_has_valid_settings_probes_that_reach_it_and_time_to_stop(manifests):
    settings = {each["metadata"]["name"]: each["data"] for each in of_kind(manifests, "ConfigMap")}
    for pod, container in containers(manifests):
        secrets = TOKENS | {
            "AFTERWIT_DB": "postgresql://afterwit@db/afterwit",
            "AFTERWIT_LISTEN_TOKEN": "sesame",
        }
        variables = {each["name"]: secrets[each["name"]] for each in container.get("env", ())}
        for source in container.get("envFrom", ()):
            variables |= settings[source["configMapRef"]["name"]] if "configMapRef" in source else {}
        options = options_of(container["args"], variables)
        served = (
            (options.host, options.port)
            if hasattr(options, "host")
            else (options.metrics_host, options.metrics_port)
        )
        port, *for_otlp = container["ports"]
        listening = set(getattr(options, "listen_addresses", {}).values())
        assert listening == {("0.0.0.0", each["containerPort"]) for each in for_otlp}
        assert served == ("0.0.0.0", port["containerPort"])
        probes = {
            name: each.get("httpGet") or each["tcpSocket"]
            for name, each in container.items()
            if name.endswith("Probe")
        }
        assert {probe["port"] for probe in probes.values()} == {port["name"]}
        assert probes["livenessProbe"].get("path", "/healthz") == "/healthz"
        assert pod["terminationGracePeriodSeconds"] > seconds_to_stop(options)


def test_each_container_is_limited_and_runs_as_the_user_of_the_image(manifests):
    user = int(re.search(r"^USER (\d+)", DOCKERFILE, re.MULTILINE)[1])
    found = list(containers(manifests))
    assert {container["name"] for _, container in found} == {"consumer", "bridge", "lessons", "learner"}
    for pod, container in found:
        assert pod["securityContext"]["runAsUser"] == user != 0
        assert set(container["resources"]["limits"]) == {"cpu", "memory"}
    assert of_kind(manifests, "Secret") == []


def test_the_consumers_are_given_a_policy_file_that_loads(services, manifests, tmp_path):
    (mounted,) = services["consumer-1"]["volumes"]
    assert f"--policies={mounted['target']}/policies.toml" in services["consumer-1"]["command"]
    assert load_policies(Path(mounted["source"]) / "policies.toml") == []
    pod, consumer = next(each for each in containers(manifests) if each[1]["name"] == "consumer")
    volumes = {each["name"]: each for each in pod["volumes"]}
    mounts = {each["mountPath"]: volumes[each["name"]] for each in consumer["volumeMounts"]}
    path, files = (
        options_of(consumer["args"], {}).policies,
        {each["metadata"]["name"]: each["data"] for each in of_kind(manifests, "ConfigMap")},
    )
    (tmp_path / "p").write_text(files[mounts[str(path.parent)]["configMap"]["name"]][path.name])
    assert load_policies(tmp_path / "p") == []


def test_the_autoscaler_stops_at_the_number_of_partitions(manifests):
    (autoscaler,) = of_kind(manifests, "HorizontalPodAutoscaler")
    assert f"PARTITIONS:-{autoscaler['spec']['maxReplicas']}}}" in (DEPLOY / "create-topics").read_text()


def test_promtool_accepts_both_scrape_configurations(tmp_path):
    in_cluster = yaml.safe_load((DEPLOY / "prometheus/kubernetes.yaml").read_text())
    # Debian builds Prometheus without Kubernetes discovery.
    del in_cluster["scrape_configs"][0]["kubernetes_sd_configs"]
    (tmp_path / "kubernetes.yaml").write_text(yaml.safe_dump(in_cluster))
    shutil.copy(DEPLOY / "prometheus/alerts.yaml", tmp_path)
    output = run(
        "promtool", "check", "config", DEPLOY / "prometheus/prometheus.yaml", tmp_path / "kubernetes.yaml"
    )
    assert output.count("is valid") == 2


@pytest.mark.skipif(
    not os.environ.get("AFTERWIT_TEST_IMAGE"), reason="downloads wheels; AFTERWIT_TEST_IMAGE=1"
)
@pytest.mark.timeout(1800)
def test_the_build_stage_installs_a_working_afterwit_without_development_tools(tmp_path):
    installed, work, base = tmp_path / "afterwit", tmp_path / "build", tmp_path / "base"
    work.mkdir()
    subprocess.run([sys.executable, "-m", "venv", base], check=True)
    variables = os.environ | {"PATH": f"{base / 'bin'}:{os.environ['PATH']}"}
    in_context = re.findall(r"^!(\S+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    stage = DOCKERFILE.split(" AS build\n")[1].split("\nFROM ")[0].replace("/opt/afterwit", str(installed))
    for instruction, rest in re.findall(r"^(COPY|RUN) (.*)", stage, re.MULTILINE):
        if instruction == "COPY":
            *sources, target = rest.split()
            assert set(sources) <= set(in_context)
            subprocess.run(["cp", "-R", *sources, work / target], cwd=ROOT, check=True)
        else:
            subprocess.run(rest, shell=True, cwd=work, env=variables, check=True)

    (packages,) = installed.glob("lib/*/site-packages")
    names = {entry.name for entry in packages.iterdir()}
    assert not names & {"hatchling", "mypy", "pip", "playwright", "pytest", "ruff"}
    assert "cel_expr_python" in names
    assert (packages / "afterwit/web/templates/base.html").is_file()
    (tmp_path / "spans.json").write_bytes(retried().json())
    files = set(installed.rglob("*"))
    with ScriptedModel() as model:
        output = run(
            str(installed / "bin/afterwit"), "reflect", "spans.json", "--json", *model.flags, cwd=tmp_path
        )
    assert '"source":"model"' in output.replace(" ", "")
    assert set(installed.rglob("*")) == files, "the containers' file systems are read-only"
