import io.apicurio.registry.utils.converter.avro.AvroData;
import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.io.ByteArrayOutputStream;
import java.io.FileReader;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.SimpleHeaderConverter;

/**
 * Runs Debezium's embedded engine with the properties in a file, and prints its progress after each batch. With
 * `runner.encodings` it encodes each event, and with `runner.brokers` it also sends it to Kafka, as Connect would.
 */
public class DebeziumRunner {
  interface Encoding {
    byte[] encode(Schema schema, Object value) throws IOException;
  }

  static Encoding json(boolean hasSchemas) {
    var converter = new JsonConverter();
    converter.configure(Map.of("schemas.enable", hasSchemas), false);
    return (schema, value) -> converter.fromConnectData("", schema, value);
  }

  /** Apicurio's converter makes the schemas and values. They get Confluent's prefix, and each new schema is printed. */
  static Encoding avro() {
    var data = new AvroData(100);
    var ids = new HashMap<org.apache.avro.Schema, Integer>();
    return (schema, value) -> {
      var avroSchema = data.fromConnectSchema(schema);
      if (ids.putIfAbsent(avroSchema, ids.size() + 1) == null) System.out.println("schema " + ids.size() + " " + avroSchema);
      var bytes = new ByteArrayOutputStream();
      bytes.write(ByteBuffer.allocate(5).put((byte) 0).putInt(ids.get(avroSchema)).array());
      var encoder = EncoderFactory.get().directBinaryEncoder(bytes, null);
      new GenericDatumWriter<Object>(avroSchema).write(data.fromConnectData(schema, value), encoder);
      return bytes.toByteArray();
    };
  }

  final Map<String, Encoding> encodings = new LinkedHashMap<>();
  final SimpleHeaderConverter headers = new SimpleHeaderConverter();
  final KafkaProducer<byte[], byte[]> producer;
  long count = 0;

  DebeziumRunner(Properties properties) {
    for (var name : properties.getProperty("runner.encodings").split(","))
      if (!name.isEmpty()) encodings.put(name, name.equals("avro") ? avro() : json(name.equals("json")));
    var brokers = properties.getProperty("runner.brokers");
    producer = brokers.isEmpty()
        ? null
        : new KafkaProducer<>(Map.of("bootstrap.servers", brokers), new ByteArraySerializer(), new ByteArraySerializer());
  }

  void send(SourceRecord event) throws IOException {
    for (var entry : encodings.entrySet()) {
      var encoding = entry.getValue();
      var message = new ProducerRecord<>(
          event.topic() + "." + entry.getKey(),
          event.key() == null ? null : encoding.encode(event.keySchema(), event.key()),
          event.value() == null ? null : encoding.encode(event.valueSchema(), event.value()));
      for (var header : event.headers())
        message.headers().add(header.key(), headers.fromConnectHeader("", header.key(), header.schema(), header.value()));
      if (producer != null) producer.send(message, (sent, error) -> exitOn(error));
    }
  }

  void handle(
      List<ChangeEvent<SourceRecord, SourceRecord>> events,
      DebeziumEngine.RecordCommitter<ChangeEvent<SourceRecord, SourceRecord>> committer) throws InterruptedException {
    if (events.isEmpty()) return;
    if (count == 0) System.out.println("first " + System.currentTimeMillis());
    try {
      for (var event : events) send(event.value());
    } catch (IOException error) {
      exitOn(error);
    }
    if (producer != null) producer.flush();
    committer.markProcessed(events.get(events.size() - 1));
    committer.markBatchFinished();
    count += events.size();
    System.out.println("events " + count + " " + System.currentTimeMillis());
  }

  static void exitOn(Throwable error) {
    if (error == null) return;
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  public static void main(String[] arguments) throws IOException {
    var properties = new Properties();
    properties.load(new FileReader(arguments[0]));
    var runner = new DebeziumRunner(properties);
    System.out.println("started " + System.currentTimeMillis());
    DebeziumEngine.create(Connect.class)
        .using(properties)
        .using((DebeziumEngine.CompletionCallback) (isSuccess, message, error) -> exitOn(error))
        .notifying(runner::handle)
        .build()
        .run();
  }
}
