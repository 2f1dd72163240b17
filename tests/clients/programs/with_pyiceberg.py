"""Reads tables through the REST catalog. Each line of input is a request in JSON, and gets one line in answer."""
import json
import sys

import pyarrow.parquet
from pyiceberg.catalog import load_catalog


def answer(catalog, table=None, out=None, branch=None, snapshot=None, where="true"):
    catalog = load_catalog("penstock", type="rest", **catalog)
    if table is None:
        return {"tables": [".".join(name) for space in catalog.list_namespaces() for name in catalog.list_tables(space)]}
    table = catalog.load_table(table)
    scan = table.scan(row_filter=where, snapshot_id=snapshot and int(snapshot))
    if branch:
        scan = scan.use_ref(branch)
    pyarrow.parquet.write_table(scan.to_arrow(), out)
    tasks = list(scan.plan_files())
    return {
        "files": len(tasks),
        "deletes": sum(len(task.delete_files) for task in tasks),
        "refs": sorted(table.refs()),
        "snapshots": len(table.snapshots()),
        "manifests": len(table.current_snapshot().manifests(table.io)),
        "fields": [f"{field.field_id} {field.name} {field.field_type}" for field in table.schema().fields],
    }


def misplaced(catalog, table):
    """The rows whose file is listed under another partition than pyiceberg's own transforms give."""
    table = load_catalog("penstock", type="rest", **catalog).load_table(table)
    wrong = []
    for task in table.scan().plan_files():
        rows = pyarrow.parquet.read_table(task.file.file_path.removeprefix("file://"))
        for index, field in enumerate(table.spec().fields):
            source = table.schema().find_field(field.source_id)
            column = rows[source.name]
            if pyarrow.types.is_temporal(column.type):
                column = column.cast(pyarrow.int32() if pyarrow.types.is_date(column.type) else pyarrow.int64())
            for value in column.to_pylist():
                wanted, listed = field.transform.transform(source.field_type)(value), task.file.partition[index]
                if wanted != listed:
                    wrong.append(f"{field.name}: {value!r} belongs in {wanted!r}, not {listed!r}")
    return {"wrong": wrong}


for line in sys.stdin:
    request = json.loads(line)
    try:
        result = (misplaced if request.pop("partitions", False) else answer)(**request)
    except Exception as error:
        result = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(result), flush=True)
