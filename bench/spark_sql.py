"""Runs one query in Spark SQL, under spark-submit: spark_sql.py WORKLOAD INPUT OUTPUT."""

import sys

from pyspark.sql import SparkSession


def main() -> None:
    workload, source, output = sys.argv[1:]
    spark = SparkSession.builder.getOrCreate()
    if workload == "flow":
        # Its lines have 10 or 11 columns. Taking three pieces is quicker than splitting the line.
        spark.read.text(source).createTempView("lines")
        piece = "substring_index(substring_index(value, '\\t', {}), '\\t', {})".format
        sums = f"sum(bigint({piece(-3, 1)})) u, sum(bigint({piece(-2, 1)})) d"
        query = f"select k, u, d, u + d from (select {piece(2, -1)} k, {sums} from lines group by k)"
    else:
        spark.read.text(source).createTempView("lines")
        query = "select substring_index(value, ',', -1) k, count(*) from lines group by k"
    spark.sql(query).repartition(1).sortWithinPartitions("k").write.csv(output, sep="\t")
    spark.stop()


if __name__ == "__main__":
    main()
