"""Alembic's entry point. The caller holds the write lock and the transaction."""

from alembic import context

from stepcheck.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE, render_as_batch=True)
context.run_migrations()
