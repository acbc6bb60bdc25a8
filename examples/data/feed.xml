<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0">
<channel>
  <title>Cluster notes</title>
  <link>https://blog.example.com/</link>
  <item>
    <title>How YARN schedules work</title>
    <link>https://blog.example.com/1</link>
    <category><![CDATA[Big Data]]></category>
    <category><![CDATA[YARN]]></category>
    <category><![CDATA[Application Master]]></category>
    <category><![CDATA[Resource Manager]]></category>
    <category><![CDATA[Task Container]]></category>
  </item>
  <item>
    <title>A first MapReduce job</title>
    <link>https://blog.example.com/2</link>
    <category><![CDATA[Big Data]]></category>
    <category><![CDATA[Hadoop]]></category>
    <category><![CDATA[Map Reduce]]></category>
    <category><![CDATA[MapReduce]]></category>
    <category><![CDATA[Job Tracker]]></category>
    <category><![CDATA[Task Tracker]]></category>
  </item>
  <item>
    <title>Permissions in HDFS</title>
    <link>https://blog.example.com/3</link>
    <category><![CDATA[Big Data]]></category>
    <category><![CDATA[HDFS]]></category>
    <category><![CDATA[HDFS commands]]></category>
    <category><![CDATA[HDFS permissions]]></category>
  </item>
  <item>
    <title>Reading a file from HDFS</title>
    <link>https://blog.example.com/4</link>
    <category><![CDATA[Big Data]]></category>
    <category><![CDATA[HDFS]]></category>
  </item>
  <item>
    <title>Everyday HDFS commands</title>
    <link>https://blog.example.com/5</link>
    <category><![CDATA[Big Data]]></category>
    <category><![CDATA[HDFS commands]]></category>
  </item>
  <item>
    <title>Writing a file to HDFS</title>
    <link>https://blog.example.com/6</link>
    <category><![CDATA[Big Data]]></category>
    <category><![CDATA[HDFS]]></category>
  </item>
  <item>
    <title>Blocks and replicas</title>
    <link>https://blog.example.com/7</link>
    <category><![CDATA[Big Data]]></category>
    <category><![CDATA[HDFS]]></category>
    <category><![CDATA[HDFS block]]></category>
    <category><![CDATA[HDFS replication]]></category>
  </item>
  <item>
    <title>Keeping the name node up</title>
    <link>https://blog.example.com/8</link>
    <category><![CDATA[Big Data]]></category>
    <category><![CDATA[HDFS]]></category>
    <category><![CDATA[hadoop federation]]></category>
    <category><![CDATA[hadoop high availability]]></category>
    <category><![CDATA[hadoop rack-aware]]></category>
    <category><![CDATA[ZooKeeperFailoverController]]></category>
  </item>
  <item>
    <title>Splits are not blocks</title>
    <link>https://blog.example.com/9</link>
    <category><![CDATA[Big Data]]></category>
    <category><![CDATA[HDFS]]></category>
    <category><![CDATA[BDFS split]]></category>
    <category><![CDATA[HDFS block]]></category>
  </item>
  <item>
    <title>The tools around Hadoop</title>
    <link>https://blog.example.com/10</link>
    <category><![CDATA[Big Data]]></category>
    <category><![CDATA[Flume]]></category>
    <category><![CDATA[Hadoop]]></category>
    <category><![CDATA[HBase]]></category>
    <category><![CDATA[Hive]]></category>
    <category><![CDATA[Hue]]></category>
    <category><![CDATA[Oozie]]></category>
    <category><![CDATA[Pig]]></category>
    <category><![CDATA[sqoop]]></category>
    <category><![CDATA[ZooKeeper]]></category>
  </item>
</channel>
</rss>
