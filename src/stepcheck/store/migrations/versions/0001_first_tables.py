"""The tables of the first release."""

import sqlalchemy as sa
from alembic import op

from stepcheck.store.databases.types import Name, Whole

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("id", Whole, primary_key=True),
        sa.Column("run_id", Name, nullable=False, unique=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("head", sa.Text, nullable=False),
        sa.Column("summary", sa.Text),
        sa.Column("tallies", sa.Text),
        sa.Column("cases", sa.Text, nullable=False),
    )
    op.create_table(
        "traces",
        sa.Column("id", Whole, primary_key=True),
        sa.Column("digest", sa.Text, nullable=False, unique=True),
        sa.Column("trace_id", Name, nullable=False, index=True),
        sa.Column("case_id", Name),
        sa.Column("variant", Name),
        sa.Column("canary_key", Name),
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
        sa.Column("run", Whole, sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("case_id", Name, primary_key=True),
        sa.Column("trial", Whole, primary_key=True),
        sa.Column("trace", Whole, sa.ForeignKey("traces.id"), nullable=False),
        sa.Column("status", Name, nullable=False),
        sa.Column("cause", Name),
        sa.Column("codes", Name),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("ix_trials_verdict", "trace", "run", "case_id", "trial", "status", "cause", "codes"),
    )
    op.create_table(
        "steps",
        sa.Column("trace", Whole, sa.ForeignKey("traces.id"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("name", Name),
        sa.Column("agent", Name),
        sa.Column("latency_ms", sa.Float),
        sa.Column("tokens", sa.BigInteger),
        sa.Column("cost", sa.Float),
        sa.Column("outcome", sa.Text),
        sa.Column("fault", Name),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "step_figures",
        sa.Column("trace", Whole, sa.ForeignKey("traces.id"), primary_key=True),
        sa.Column("packed", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "usage_figures",
        sa.Column("run", Whole, sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("trace", Whole, sa.ForeignKey("traces.id"), primary_key=True),
        sa.Column("packed", sa.LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "judge_cache", sa.Column("key", sa.Text, primary_key=True), sa.Column("reply", sa.Text, nullable=False)
    )
    op.create_table(
        "spans",
        sa.Column("trace_id", Name, primary_key=True),
        sa.Column("span_id", Name, primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "unsettled",
        sa.Column("trace_id", Name, primary_key=True),
        sa.Column("received_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "labels",
        sa.Column("trace", Whole, sa.ForeignKey("traces.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("is_task_success", sa.Boolean),
        sa.Column("has_hallucination", sa.Boolean),
        sa.Column("has_plan_error", sa.Boolean),
    )
    if op.get_bind().dialect.name == "postgresql":
        op.drop_constraint("trials_pkey", "trials")
        op.drop_index("ix_trials_verdict")
        op.drop_index("ix_traces_trace_id")
        op.create_index("ix_trials_key", "trials", ["run", sa.text("md5(case_id)"), "trial"], unique=True)
        op.create_index("ix_trials_case_id", "trials", ["case_id"], postgresql_using="spgist")
        op.create_index("ix_trials_trace", "trials", ["trace", "run"])
        op.create_index("ix_traces_trace_id", "traces", ["trace_id"], postgresql_using="spgist")
        op.create_index("ix_usage_figures_trace", "usage_figures", ["trace"])
