"""Runs Spark SQL on the REST catalog. Each line of input is a query in JSON, and gets one line in answer."""
import json
import sys

from pyspark.sql import SparkSession

jars, uri, credential = sys.argv[1:]
spark = SparkSession.builder.master("local[2]").config(map={
    "spark.driver.extraClassPath": f"{jars}/*",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.catalog.penstock": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.penstock.type": "rest",
    "spark.sql.catalog.penstock.uri": uri,
    "spark.sql.catalog.penstock.credential": credential,
    "spark.sql.catalog.penstock.cache-enabled": "false",
}).getOrCreate()

for line in sys.stdin:
    try:
        frame = spark.sql(json.loads(line))
        result = {"rows": frame.select([frame[name].cast("string") for name in frame.columns]).collect()}
    except Exception as error:
        result = {"error": str(error).split("\n\tat ")[0]}
    print(json.dumps(result), flush=True)
