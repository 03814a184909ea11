<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars of tests/platforms.sh, a profile for each set. scripts/environment.sh fetches them, and
     gives hadoop.version, which is that of Spark's own Hadoop. No job needs this file. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>urnlda</groupId>
  <artifactId>test-jars</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <profiles>
    <profile>
      <id>s3</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.hadoop</groupId>
          <artifactId>hadoop-aws</artifactId>
          <version>${hadoop.version}</version>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>yarn</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.hadoop</groupId>
          <artifactId>hadoop-client-minicluster</artifactId>
          <version>${hadoop.version}</version>
        </dependency>
        <!-- The mini-cluster calls these two, and leaves them to its user. -->
        <dependency>
          <groupId>org.junit.jupiter</groupId>
          <artifactId>junit-jupiter-api</artifactId>
          <version>5.13.3</version>
        </dependency>
        <dependency>
          <groupId>org.mockito</groupId>
          <artifactId>mockito-core</artifactId>
          <version>4.11.0</version>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>lakehouse</id>
      <dependencies>
        <dependency>
          <groupId>io.delta</groupId>
          <artifactId>delta-spark_2.12</artifactId>
          <version>3.3.2</version>
        </dependency>
        <dependency>
          <groupId>org.apache.iceberg</groupId>
          <artifactId>iceberg-spark-runtime-3.5_2.12</artifactId>
          <version>1.9.2</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
