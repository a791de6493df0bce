import com.rabbitmq.client.*;
import java.math.BigDecimal;
import java.util.*;
import java.util.concurrent.*;

/** Takes RabbitMQ's Java client through the protocol, and prints what it sees. */
public class Tour {
  static final byte[] BODY = "hello".getBytes();
  static final BlockingQueue<String> events = new LinkedBlockingQueue<>();

  public static void main(String[] arguments) throws Exception {
    var factory = new ConnectionFactory();
    factory.setHost("127.0.0.1");
    factory.setPort(Integer.parseInt(arguments[0]));
    factory.setNetworkRecoveryInterval(100);
    try (var connection = factory.newConnection()) {
      confirms(connection.createChannel());
      transactions(connection.createChannel());
      deadLetters(connection.createChannel());
      directReply(connection.createChannel());
      errors(connection.createChannel());
      recovery(connection);
    }
  }

  static void confirms(Channel channel) throws Exception {
    channel.confirmSelect();
    channel.queueDeclare("jobs", true, false, false, null);
    channel.addReturnListener(returned -> events.add("returned " + returned.getReplyText()));
    for (int count = 0; count < 1000; count++) {
      channel.basicPublish("", "jobs", MessageProperties.PERSISTENT_BASIC, BODY);
    }
    channel.basicPublish("amq.direct", "nowhere", true, null, BODY);
    channel.waitForConfirmsOrDie();
    System.out.println(events.take());
    System.out.println("confirmed " + channel.queuePurge("jobs").getMessageCount());
  }

  static void transactions(Channel channel) throws Exception {
    Map<String, Object> headers =
        Map.of("byte", (byte) 1, "short", (short) 2, "long", 3L, "float", 1.5f,
            "decimal", new BigDecimal("3.14"), "date", new Date(60_000), "list", List.of(true));
    var properties = new AMQP.BasicProperties.Builder().headers(headers).build();
    channel.txSelect();
    channel.basicPublish("", "jobs", null, BODY);
    channel.txRollback();
    channel.basicPublish("", "jobs", properties, BODY);
    channel.txCommit();
    var got = channel.basicGet("jobs", true);
    System.out.println("left after the committed one " + got.getMessageCount());
    System.out.println("headers intact " + headers.equals(got.getProps().getHeaders()));
  }

  static void deadLetters(Channel channel) throws Exception {
    channel.queueDeclare("work", true, false, false,
        Map.of("x-queue-type", "quorum", "x-delivery-limit", 1,
            "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "jobs"));
    channel.basicConsume("work",
        (tag, one) -> channel.basicReject(one.getEnvelope().getDeliveryTag(), true),
        (CancelCallback) tag -> events.add("cancelled"));
    channel.basicConsume("jobs", true, (tag, one) -> {
      var deaths = (List<?>) one.getProperties().getHeaders().get("x-death");
      var death = (Map<?, ?>) deaths.get(0);
      events.add("died " + (Long) death.get("count") + " " + death.get("reason"));
    }, (CancelCallback) tag -> {});
    channel.basicPublish("", "work", null, BODY);
    System.out.println(events.take());
    channel.queueDelete("work");
    System.out.println(events.take());
  }

  static void directReply(Channel channel) throws Exception {
    channel.queueDeclare("rpc", false, false, true, null);
    channel.basicConsume("rpc", true, (tag, request) -> {
      var properties = request.getProperties();
      channel.basicPublish("", properties.getReplyTo(), properties, "pong".getBytes());
    }, (CancelCallback) tag -> {});
    System.out.println("reply " + new RpcClient(channel, "", "rpc").stringCall("ping"));
    channel.close();
  }

  static void errors(Channel channel) {
    try {
      channel.queueDeclare("jobs", false, false, false, null);
    } catch (java.io.IOException error) {
      var close = (AMQP.Channel.Close) ((ShutdownSignalException) error.getCause()).getReason();
      System.out.println("refused " + close.getReplyCode());
    }
  }

  /** The test closes the connection now, and the client declares everything again by itself. */
  static void recovery(Connection connection) throws Exception {
    var channel = connection.createChannel();
    var queue = channel.queueDeclare().getQueue();
    channel.queueBind(queue, "amq.topic", "news.#");
    channel.basicConsume(queue, true,
        (tag, one) -> events.add("recovered " + new String(one.getBody())),
        (CancelCallback) tag -> {});
    System.out.println("waiting");
    System.out.println(events.take());
  }
}
