import unittest
from datetime import date
from decimal import Decimal

import sqlalchemy as sa
from sqlalchemy import orm


class SqlAlchemy(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        self.engine = sa.create_engine("postgresql+psycopg2://", future=True)
        self.addCleanup(self.engine.dispose)

    def test_inspection(self):
        inspector = sa.inspect(self.engine)
        self.assertIn("shop", inspector.get_schema_names())
        self.assertEqual(sorted(inspector.get_table_names("shop")), ["orders", "totals"])
        self.assertIn("large", inspector.get_view_names("shop"))
        self.assertIn("amount > 100", inspector.get_view_definition("large", "shop"))
        self.assertEqual(
            [(each["name"], str(each["type"]), each["nullable"]) for each in inspector.get_columns("people")],
            [("id", "INTEGER", False), ("name", "VARCHAR(40)", False), ("born", "DATE", True), ("balance", "NUMERIC(10, 2)", True)],
        )
        self.assertEqual(inspector.get_pk_constraint("people")["constrained_columns"], ["id"])
        self.assertEqual([each["column_names"] for each in inspector.get_unique_constraints("people")], [["name"]])
        self.assertEqual(inspector.get_table_comment("people"), {"text": "Customers"})

    def test_reflected_dynamic_table(self):
        metadata = sa.MetaData()
        metadata.reflect(self.engine, schema="shop", views=True)
        totals = metadata.tables["shop.totals"]
        with self.engine.connect() as db:
            self.assertEqual(db.execute(sa.select(totals).order_by(totals.c.person)).all(), [(1, Decimal("170.50")), (2, Decimal("5.00"))])

    def test_orm(self):
        base = orm.declarative_base()

        class Note(base):
            __tablename__ = "notes"
            id = sa.Column(sa.Integer, primary_key=True)
            title = sa.Column(sa.String(20), nullable=False, unique=True)
            due = sa.Column(sa.Date)
            tags = sa.Column(sa.ARRAY(sa.Text))
            extra = sa.Column(sa.JSON)
            made = sa.Column(sa.DateTime(timezone=True), server_default=sa.func.now())

        base.metadata.create_all(self.engine)
        with orm.Session(self.engine) as session:
            session.add_all([Note(title="a", due=date(2024, 1, 2), tags=["x"], extra={"k": 1}), Note(title="b")])
            session.commit()
            session.get(Note, 1).title = "c"
            session.delete(session.get(Note, 2))
            session.commit()
            (note,) = session.scalars(sa.select(Note))
            self.assertEqual((note.id, note.title, note.due, note.tags, note.extra), (1, "c", date(2024, 1, 2), ["x"], {"k": 1}))
            self.assertIsNotNone(note.made.tzinfo)
        base.metadata.drop_all(self.engine)
        self.assertFalse(sa.inspect(self.engine).has_table("notes"))
