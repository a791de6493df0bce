"""Passes a message each way between stomp.py and paho, in each version of their protocols."""

import json
import sys
from queue import Queue

import paho.mqtt.client as paho
import stomp

ports = json.loads(sys.argv[1])
PATIENCE = 60


class Frames(stomp.ConnectionListener):
    def __init__(self, events):
        self.on_message = self.on_receipt = self.on_error = events.put


def exchange(connection_class, protocol, transport, listener):
    events = Queue()
    mqtt = paho.Client(protocol=protocol, transport=transport)
    mqtt.on_subscribe = lambda *_: events.put("subscribed")
    mqtt.on_message = lambda _client, _data, message: events.put(message)
    mqtt.ws_set_options(path="/ws")
    mqtt.connect("127.0.0.1", ports[listener])
    mqtt.loop_start()
    mqtt.subscribe("+/mqtt", qos=2)
    events.get(timeout=PATIENCE)

    virtual_host = {} if connection_class is stomp.Connection10 else {"vhost": "/"}
    connection = connection_class([("127.0.0.1", ports["stomp"])], **virtual_host)
    connection.set_listener("", Frames(events))
    connection.connect("guest", "guest", wait=True)
    connection.subscribe("/topic/*.stomp", id="1", headers={"receipt": "subscribed"})
    events.get(timeout=PATIENCE)

    transaction = connection.begin()
    connection.send("/topic/to.mqtt", f"from {connection.version}", transaction=transaction)
    connection.commit(transaction)
    message = events.get(timeout=PATIENCE)
    print("paho got", message.topic, message.payload.decode())

    mqtt.publish("to/stomp", f"for {connection.version}", qos=2).wait_for_publish(PATIENCE)
    frame = events.get(timeout=PATIENCE)
    print("stomp.py got", frame.headers["destination"], frame.body)
    connection.remove_listener("")
    connection.disconnect()
    mqtt.disconnect()
    mqtt.loop_stop()


exchange(stomp.Connection10, paho.MQTTv31, "tcp", "mqtt")
exchange(stomp.Connection11, paho.MQTTv311, "websockets", "web-mqtt")
exchange(stomp.Connection12, paho.MQTTv5, "tcp", "mqtt")
