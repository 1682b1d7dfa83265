"""Traces made of spans: OTLP in several conventions, and the exports of Langfuse and LangSmith."""
