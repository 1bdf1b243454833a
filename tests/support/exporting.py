"""Runs a real pydantic-ai agent, with a scripted model, whose spans the OpenTelemetry SDK exports."""

import os
from unittest import mock

import grpc
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent, InstrumentationSettings, ModelResponse, ModelRetry, TextPart, ToolCallPart
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.function import FunctionModel


def export_over_grpc(address, payload, signal="trace", timeout=30, **options):
    """Sends one request as it is, and returns the response's bytes."""
    method = f"/opentelemetry.proto.collector.{signal}.v1.{signal.title()}Service/Export"
    with grpc.insecure_channel(address.removeprefix("http://"), [("grpc.enable_http_proxy", 0)]) as channel:
        return channel.unary_unary(method)(payload, timeout=timeout, **options)


def export_a_run(endpoint, **variables):
    """Release 1.4 of `support` gives `get_order` a wrong id, and then the right one."""
    with mock.patch.dict(os.environ, {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, **variables}):
        provider = TracerProvider(resource=Resource({"service.version": "1.4"}), shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    script = [ToolCallPart("get_order", {"order_id": each}) for each in ("1001", "A-1001")] + [
        TextPart("Shipped.")
    ]

    def get_order(order_id: str) -> str:
        """Look up an order."""
        if not order_id.startswith("A-"):
            raise ModelRetry(f"invalid order id '{order_id}': expected the form A-1234")
        return "shipped"

    Agent(
        FunctionModel(lambda *_: ModelResponse([script.pop(0)])),
        name="support",
        instructions="Never guess an order's status.",
        tools=[get_order],
        capabilities=[Instrumentation(InstrumentationSettings(tracer_provider=provider))],
    ).run_sync("Where is order 1001?")
    provider.shutdown()
