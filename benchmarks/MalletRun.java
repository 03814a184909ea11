import cc.mallet.topics.ParallelTopicModel;
import cc.mallet.types.*;
import java.io.File;
import java.nio.file.*;
import java.util.Scanner;

/**
 * usage: MalletRun USERS TOPICS COUNTS
 *
 * <p>For each number on stdin: sweeps that often on one thread, writes COUNTS, prints the seconds.
 */
public class MalletRun {
    public static void main(String[] args) throws Exception {
        Alphabet items = new Alphabet();
        InstanceList users = new InstanceList(items, null);
        for (String line : Files.readAllLines(Path.of(args[0]))) {
            FeatureSequence tokens = new FeatureSequence(items);
            for (String item : line.split(" ")) tokens.add(item);
            users.add(new Instance(tokens, null, null, null));
        }
        ParallelTopicModel model = new ParallelTopicModel(Integer.parseInt(args[1]), 5.0, 0.01);
        model.setRandomSeed(1);
        model.setOptimizeInterval(0);
        model.setTopicDisplay(0, 0);
        model.printLogLikelihood = false;
        model.addInstances(users);
        for (Scanner asked = new Scanner(System.in); asked.hasNextInt(); ) {
            model.setNumIterations(asked.nextInt());
            long began = System.nanoTime();
            model.estimate();
            double seconds = (System.nanoTime() - began) / 1e9;
            model.printTypeTopicCounts(new File(args[2]));
            System.out.println(seconds);
        }
    }
}
