// An MQTT session that collects messages while its client is offline. It needs the plugin mqtt.
import mqtt from 'mqtt';

const url = process.env.MQTT_URL ?? 'mqtt://127.0.0.1';
const session = {
  protocolVersion: 5,
  clientId: 'example-display',
  clean: false,
  properties: { sessionExpiryInterval: 60 },
} as const;

const display = await mqtt.connectAsync(url, session);
await display.subscribeAsync('example/+/temperature', { qos: 2 });
await display.endAsync();

const sensor = await mqtt.connectAsync(url);
// Once this resolves the message is on disk, and will arrive exactly once.
await sensor.publishAsync('example/kitchen/temperature', '21.5', { qos: 2 });
await sensor.endAsync();

const returned = mqtt.connect(url, session);
returned.on('message', (topic, payload) => {
  console.log(`${topic} is ${payload}`);
  // An expiry of 0 ends the session with the connection.
  returned.end(false, { properties: { sessionExpiryInterval: 0 } });
});
