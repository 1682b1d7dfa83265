"""The tables of the first release."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("run_id", sa.Text, nullable=False, unique=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("head", sa.Text, nullable=False),
        sa.Column("summary", sa.Text),
        sa.Column("tallies", sa.Text),
        sa.Column("cases", sa.Text, nullable=False),
    )
    op.create_table(
        "traces",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("digest", sa.Text, nullable=False, unique=True),
        sa.Column("trace_id", sa.Text, nullable=False, index=True),
        sa.Column("case_id", sa.Text),
        sa.Column("variant", sa.Text),
        sa.Column("canary_key", sa.Text),
        sa.Column("production", sa.Boolean, nullable=False),
        sa.Column("replaced", sa.Boolean),
        sa.Column("fingerprint", sa.Text),
        sa.Column("started_at", sa.DateTime, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("ix_traces_period", "started_at", "production"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "trials",
        sa.Column("run", sa.Integer, sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("case_id", sa.Text, primary_key=True),
        sa.Column("trial", sa.Integer, primary_key=True),
        sa.Column("trace", sa.Integer, sa.ForeignKey("traces.id"), nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("cause", sa.Text),
        sa.Column("codes", sa.Text),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("ix_trials_verdict", "trace", "run", "case_id", "trial", "status", "cause", "codes"),
    )
    op.create_table(
        "steps",
        sa.Column("trace", sa.Integer, sa.ForeignKey("traces.id"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("agent", sa.Text),
        sa.Column("latency_ms", sa.Float),
        sa.Column("tokens", sa.BigInteger),
        sa.Column("cost", sa.Float),
        sa.Column("outcome", sa.Text),
        sa.Column("fault", sa.Text),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "step_figures",
        sa.Column("trace", sa.Integer, sa.ForeignKey("traces.id"), primary_key=True),
        sa.Column("packed", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "usage_figures",
        sa.Column("run", sa.Integer, sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("trace", sa.Integer, sa.ForeignKey("traces.id"), primary_key=True),
        sa.Column("packed", sa.LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "judge_cache", sa.Column("key", sa.Text, primary_key=True), sa.Column("reply", sa.Text, nullable=False)
    )
    op.create_table(
        "spans",
        sa.Column("trace_id", sa.Text, primary_key=True),
        sa.Column("span_id", sa.Text, primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "unsettled",
        sa.Column("trace_id", sa.Text, primary_key=True),
        sa.Column("received_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "labels",
        sa.Column("trace", sa.Integer, sa.ForeignKey("traces.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("is_task_success", sa.Boolean),
        sa.Column("has_hallucination", sa.Boolean),
        sa.Column("has_plan_error", sa.Boolean),
    )
