"""Alembic runs this, within the transaction that `spamd.store.upgrade` began."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
context.run_migrations()
