# The standard preset with every protocol, the console, and three plugins of our own.
plugins:
  stomp:
  mqtt:
  web-stomp:
  web-mqtt:
  management:
  prometheus:
  delayed-message:
  consistent-hash:
  tracing: { enabled: false } # built in, and off until `warren-plugins enable tracing`
  ../plugins/exchange-range.ts:
  ../plugins/line-protocol.ts:
  ../plugins/stamp.ts:
