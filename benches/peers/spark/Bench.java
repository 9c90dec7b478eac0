import com.fasterxml.jackson.databind.ObjectMapper;
import java.lang.management.ManagementFactory;
import java.math.BigInteger;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import java.util.function.Supplier;
import java.util.stream.LongStream;
import org.apache.spark.HashPartitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.*;
import org.apache.spark.launcher.JavaModuleOptions;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import scala.Tuple2;

/** Spark baseline: runs one benchmark in this JVM and prints one JSON line. */
public class Bench {
  static final int PARTS = 8;
  /** Enough that a reducer's table of the many-key reduce is small. More are slower. */
  static final int SMALL_PARTS = 32;
  /** No run is started that is expected to end later than this after launch. */
  static final long BUDGET_MS = Long.getLong("bench.budgetMs", 100_000);
  static final long LAUNCHED_MS = Long.getLong("bench.launchedMs", System.currentTimeMillis());
  static final Map<String, Object> out = new LinkedHashMap<>();
  static JavaSparkContext sc;

  public static void main(String[] args) throws Exception {
    String name = args[0];
    if (name.equals("jvm-options")) {
      System.out.println(JavaModuleOptions.defaultModuleOptions());
      return;
    }
    SparkConf conf = new SparkConf().setMaster("local[2]").setAppName("bench")
        .set("spark.driver.host", "127.0.0.1").set("spark.driver.bindAddress", "127.0.0.1")
        .set("spark.ui.enabled", "false").set("spark.ui.showConsoleProgress", "false")
        // Without ANSI mode, arithmetic wraps as `mix` needs.
        .set("spark.sql.ansi.enabled", "false").set("spark.sql.shuffle.partitions", "" + PARTS)
        .set("spark.sql.warehouse.dir", System.getProperty("java.io.tmpdir"));
    sc = new JavaSparkContext(conf);
    out.put("bench", name);
    out.put("spark", sc.version());
    out.put("serializer", conf.get("spark.serializer", "Java").contains("Kryo") ? "kryo" : "java");
    run(name, args.length > 1 ? args[1] : null);
    out.put("peak_rss_mb", peakRssMb());
    out.put("max_heap_mb", Runtime.getRuntime().maxMemory() >> 20);
    System.out.println(new ObjectMapper().writeValueAsString(out));
    System.out.flush();
    // Spark deletes shuffle files one at a time on stop(); run.sh removes the whole folder instead.
    Runtime.getRuntime().halt(0);
  }

  static void run(String name, String arg) {
    switch (name) {
      case "cold_start" -> {
        slots(1).count();
        out.put("ms", System.currentTimeMillis() - LAUNCHED_MS);
      }
      case "noop_job" -> measure(1500, 301, () -> slots(1).count());
      case "two_stage_job" -> measure(300, 101, () -> shuffleChain(1, 2));
      case "tasks_10k" -> noopTasks(10_000, 5);
      case "tasks_100k" -> noopTasks(100_000, 3);
      case "shuffle_chain_100" -> measure(2, 5, () -> shuffleChain(100, 2));
      case "shuffle_1000x1000_sparse" -> measure(1, 5, () -> wideShuffle(10));
      case "shuffle_1000x1000_dense" -> {
        wideShuffle(30);
        measure(0, 3, () -> wideShuffle(1000));
      }
      case "word_count" -> measure(2, 5, () -> wordCount(arg));
      case "reduce_20m_1k_keys" -> measure(2, 5, () -> reduce(20_000_000, 1_000));
      case "reduce_20m_5m_keys" -> measure(1, 5, () -> reduce(20_000_000, 5_000_000));
      case "reduce_20m_1k_keys_dataframe" -> measure(10, 9, () -> reduceDataFrame(20_000_000, 1_000));
      case "reduce_20m_5m_keys_dataframe" -> measure(1, 5, () -> reduceDataFrame(20_000_000, 5_000_000));
      case "sort_5m" -> measure(1, 5, () -> sort(5_000_000));
      case "pagerank" -> measure(1, 5, () -> pageRank(arg));
      case "probe_map_chain" -> probe(arg, () -> mapChain(Integer.parseInt(arg)));
      case "probe_shuffle_chain" -> probe(arg, () -> shuffleChain(Integer.parseInt(arg), 1));
      default -> throw new IllegalArgumentException("unknown benchmark " + name);
    }
  }

  /** Times `body`, which builds its lineage afresh so that no shuffle output is reused. */
  static double measure(int warmups, int runs, Supplier<Object> body) {
    for (int i = 0; i < warmups; i++) body.get();
    List<Double> ms = new ArrayList<>();
    Object result = null;
    long othersBefore = otherCpuTicks(), gcBefore = gcMillis(), began = System.nanoTime();
    while (ms.size() < runs) {
      long start = System.nanoTime();
      result = body.get();
      double took = (System.nanoTime() - start) / 1e6;
      ms.add(Math.round(took * 1000) / 1000.0);
      if (System.currentTimeMillis() - LAUNCHED_MS + took > BUDGET_MS) break;
    }
    double seconds = (System.nanoTime() - began) / 1e9;
    out.put("other_cores_busy", Math.round((otherCpuTicks() - othersBefore) / seconds) / 100.0);
    out.put("gc_share", Math.round((gcMillis() - gcBefore) / seconds / 10) / 100.0);
    Collections.sort(ms);
    double median = (ms.get((ms.size() - 1) / 2) + ms.get(ms.size() / 2)) / 2;
    out.put("median_ms", Math.round(median * 1000) / 1000.0);
    out.put("min_ms", ms.get(0));
    out.put("max_ms", ms.get(ms.size() - 1));
    out.put("runs", ms.size());
    out.put("result", result);
    return median;
  }

  static void probe(String depth, Runnable body) {
    out.put("depth", Integer.parseInt(depth));
    try {
      body.run();
      out.put("ok", true);
    } catch (Throwable t) {
      out.put("ok", false);
      out.put("error", t.toString().lines().findFirst().orElse(""));
    }
  }

  /** The numbers 0..n, one to a partition. */
  static JavaRDD<Long> slots(int n) {
    return sc.parallelize(LongStream.range(0, n).boxed().toList(), n);
  }

  static void noopTasks(int n, int runs) {
    for (int i = 0; i < 2; i++) slots(10_000).count();
    out.put("tasks_per_s", Math.round(n * 1000.0 / measure(0, runs, () -> slots(n).count())));
  }

  static long mapChain(int depth) {
    JavaRDD<Long> rdd = slots(1);
    for (int i = 0; i < depth; i++) rdd = rdd.map(x -> x + 1);
    return rdd.count();
  }

  /** `depth` shuffles of 10 records a partition; re-keying forces each one. */
  static long shuffleChain(int depth, int parts) {
    JavaPairRDD<Long, Long> rdd = slots(parts).flatMapToPair(
        p -> LongStream.range(p * 10, p * 10 + 10).mapToObj(i -> new Tuple2<>(i, 1L)).iterator());
    for (int i = 0; i < depth; i++) {
      rdd = rdd.mapToPair(t -> new Tuple2<>(t._1 + 1, t._2)).reduceByKey(Long::sum, parts);
    }
    return rdd.count();
  }

  /** 1000 map tasks, each sending one record to each of `perMap` of the 1000 reducers. */
  static long wideShuffle(int perMap) {
    return slots(1000)
        .flatMapToPair(p -> LongStream.range(0, perMap)
            .mapToObj(j -> new Tuple2<>((p * perMap + j) % 1000, 1L)).iterator())
        .reduceByKey(Long::sum, 1000).count();
  }

  /** One step of splitmix64 from state z. */
  static long mix(long z) {
    z += 0x9e3779b97f4a7c15L;
    z = (z ^ (z >>> 30)) * 0xbf58476d1ce4e5b9L;
    z = (z ^ (z >>> 27)) * 0x94d049bb133111ebL;
    return z ^ (z >>> 31);
  }

  /** ((mix(i) >>> 1) % keys, i) for i in 0..n, generated inside the tasks. */
  static JavaPairRDD<Long, Long> pairs(long n, long keys) {
    return slots(PARTS).flatMapToPair(p -> new Iterator<Tuple2<Long, Long>>() {
      long i = p * n / PARTS;
      final long end = (p + 1) * n / PARTS;

      public boolean hasNext() { return i < end; }

      public Tuple2<Long, Long> next() { return new Tuple2<>((mix(i) >>> 1) % keys, i++); }
    });
  }

  /** The `Digest` of Tindra's side: how many pairs there are, and the wrapping sum of key ^ value. */
  static Object digest(long records, long checksum) {
    return new TreeMap<>(Map.of("records", records, "checksum", new BigInteger(Long.toUnsignedString(checksum))));
  }

  static Object digest(JavaPairRDD<Long, Long> rdd) {
    long[] r = rdd.aggregate(new long[2],
        (a, t) -> { a[0]++; a[1] += t._1 ^ t._2; return a; },
        (a, b) -> new long[] {a[0] + b[0], a[1] + b[1]});
    return digest(r[0], r[1]);
  }

  /** If a map task seldom sees a key twice, summing before the shuffle costs more than it saves. */
  static boolean shufflesFirst(long n, long keys) {
    return keys > n / PARTS;
  }

  static Object reduce(long n, long keys) {
    JavaPairRDD<Long, Long> pairs = pairs(n, keys);
    if (!shufflesFirst(n, keys)) return digest(pairs.reduceByKey(Long::sum, PARTS));
    HashPartitioner partitioner = new HashPartitioner(SMALL_PARTS);
    return digest(pairs.partitionBy(partitioner).reduceByKey(partitioner, Long::sum));
  }

  /** The same pairs and sums as `reduce`, in generated code over unboxed rows. */
  static Object reduceDataFrame(long n, long keys) {
    Dataset<Row> pairs = SparkSession.builder().getOrCreate().range(0, n, 1, PARTS)
        .selectExpr("id", "id + " + 0x9e3779b97f4a7c15L + "L AS z")
        .selectExpr("id", "(z ^ shiftrightunsigned(z, 30)) * " + 0xbf58476d1ce4e5b9L + "L AS z")
        .selectExpr("id", "(z ^ shiftrightunsigned(z, 27)) * " + 0x94d049bb133111ebL + "L AS z")
        .selectExpr("id", "shiftrightunsigned(z ^ shiftrightunsigned(z, 31), 1) % " + keys + " AS key");
    if (shufflesFirst(n, keys)) pairs = pairs.repartition(SMALL_PARTS, pairs.col("key"));
    Row row = pairs.groupBy("key").sum("id").toDF("key", "total")
        .selectExpr("count(*)", "sum(key ^ total)").first();
    return digest(row.getLong(0), row.getLong(1));
  }

  static Object sort(long n) {
    return digest(pairs(n, Long.MAX_VALUE).sortByKey(true, PARTS));
  }

  /** A word is a maximal run of ASCII letters, lower-cased. */
  static Iterator<Tuple2<String, Long>> words(String line) {
    List<Tuple2<String, Long>> words = new ArrayList<>();
    for (int i = 0, start = 0; i <= line.length(); i++) {
      int c = i < line.length() ? line.charAt(i) | 0x20 : 0;
      if (c >= 'a' && c <= 'z') continue;
      if (i > start) words.add(new Tuple2<>(line.substring(start, i).toLowerCase(Locale.ROOT), 1L));
      start = i + 1;
    }
    return words.iterator();
  }

  static Object wordCount(String path) {
    return digest(sc.textFile(path, PARTS).flatMapToPair(Bench::words).reduceByKey(Long::sum, PARTS)
        .mapToPair(t -> new Tuple2<>((long) t._1.length(), t._2)));
  }

  static Object pageRank(String path) {
    HashPartitioner partitioner = new HashPartitioner(PARTS);
    JavaPairRDD<Long, long[]> links = sc.textFile(path, PARTS)
        .filter(line -> !line.isBlank() && !line.startsWith("#"))
        .mapToPair(line -> {
          StringTokenizer fields = new StringTokenizer(line);
          return new Tuple2<>(Long.parseLong(fields.nextToken()), Long.parseLong(fields.nextToken()));
        })
        .groupByKey(partitioner)
        .mapValues(targets -> {
          LongStream.Builder b = LongStream.builder();
          targets.forEach(b::add);
          return b.build().toArray();
        })
        .cache();
    JavaPairRDD<Long, Double> ranks = links.mapValues(targets -> 1.0);
    for (int i = 0; i < 10; i++) {
      ranks = links.join(ranks).values()
          .flatMapToPair(t -> {
            List<Tuple2<Long, Double>> shares = new ArrayList<>(t._1.length);
            for (long target : t._1) shares.add(new Tuple2<>(target, t._2 / t._1.length));
            return shares.iterator();
          })
          .reduceByKey(partitioner, Double::sum)
          .mapValues(sum -> 0.15 + 0.85 * sum);
    }
    List<Tuple2<Long, Double>> all = ranks.collect();
    links.unpersist(true);
    Tuple2<Long, Double> top = Collections.max(all, Comparator.comparing(t -> t._2));
    return new TreeMap<>(Map.of("nodes", all.size(), "rank_sum", all.stream().mapToDouble(t -> t._2).sum(),
        "top_node", top._1, "top_rank", top._2));
  }

  /** How long the collector has paused this JVM. A large share of a run means too small a heap. */
  static long gcMillis() {
    return ManagementFactory.getGarbageCollectorMXBeans().stream().mapToLong(gc -> gc.getCollectionTime()).sum();
  }

  /** CPU time used by everything but this JVM, in hundredths of a second. */
  static long otherCpuTicks() {
    try {
      String[] all = Files.readAllLines(Path.of("/proc/stat")).get(0).split("\\s+");
      String[] own = Files.readString(Path.of("/proc/self/stat")).split(" ");
      long ticks = -Long.parseLong(own[13]) - Long.parseLong(own[14]);
      for (int userNiceSystemOrSteal : new int[] {1, 2, 3, 8}) ticks += Long.parseLong(all[userNiceSystemOrSteal]);
      return ticks;
    } catch (java.io.IOException e) {
      throw new java.io.UncheckedIOException(e);
    }
  }

  static long peakRssMb() throws Exception {
    for (String line : Files.readAllLines(Path.of("/proc/self/status"))) {
      if (line.startsWith("VmHWM:")) return Long.parseLong(line.replaceAll("\\D", "")) >> 10;
    }
    return -1;
  }
}
