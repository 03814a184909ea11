import java.io.FileOutputStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** Hadoop's own HDFS and YARN, in one process. Its argument is the HADOOP_CONF_DIR to fill. */
public class MiniCluster {
  public static void main(String[] arguments) throws Exception {
    Configuration conf = new YarnConfiguration();
    conf.set("yarn.resourcemanager.hostname", "127.0.0.1");
    conf.set("yarn.nodemanager.hostname", "127.0.0.1");
    conf.set("yarn.minicluster.yarn.nodemanager.resource.memory-mb", "40960");
    conf.set("yarn.scheduler.maximum-allocation-mb", "16384");
    conf.set("yarn.scheduler.capacity.root.queues", "default");
    conf.set("yarn.scheduler.capacity.root.default.capacity", "100");
    conf.set("yarn.scheduler.capacity.maximum-am-resource-percent", "1");
    conf.set("yarn.nodemanager.disk-health-checker.enable", "false");
    MiniDFSCluster hdfs = new MiniDFSCluster.Builder(conf).build();
    hdfs.waitActive();
    MiniYARNCluster yarn = new MiniYARNCluster("yarn", 1, 1, 1);
    yarn.init(conf);
    yarn.start();
    yarn.waitForNodeManagersToConnect(60_000);

    Configuration site = new Configuration(false);
    site.set("fs.defaultFS", hdfs.getURI().toString());
    site.set("dfs.replication", "1");
    for (String name : new String[] {"address", "scheduler.address", "webapp.address"}) {
      site.set("yarn.resourcemanager." + name, yarn.getConfig().get("yarn.resourcemanager." + name));
    }
    for (String name : new String[] {"core", "hdfs", "yarn"}) {
      try (FileOutputStream file = new FileOutputStream(arguments[0] + "/" + name + "-site.xml")) {
        site.writeXml(file);
      }
    }
    System.out.println("The cluster is up.");
    Thread.currentThread().join();
  }
}
