import type { JsonObject } from 'warrenmq';

const REQUIRED = `classic_mirrored_queue_version classic_queue_type_delivery_support
  direct_exchange_routing_v2 drop_unroutable_metric empty_basic_get_metric feature_flags_v2
  implicit_default_bindings listener_records_in_ets maintenance_mode_status message_containers
  quorum_queue restart_streams stream_filtering stream_queue stream_sac_coordinator_unblock_group
  stream_single_active_consumer stream_update_config_command tracking_records_in_ets user_limits
  virtual_host_metadata`;
const STABLE = `detailed_queues_endpoint khepri_db message_containers_deaths_v2
  quorum_queue_non_voters rabbitmq_4.0.0 rabbitmq_4.1.0 rabbitmq_4.2.0`;

const enabled = (names: string, stability: string): JsonObject[] =>
  names.split(/\s+/).map((name) => ({
    name,
    desc: '',
    doc_url: '',
    state: 'enabled',
    stability,
    provided_by: 'rabbit',
  }));

/**
 * The flags of a new RabbitMQ 4.2 node. They have no effect here. Frameworks such as NServiceBus
 * read them to detect the broker's version, and do not start without `stream_queue`.
 */
export const FEATURE_FLAGS: readonly JsonObject[] = [
  ...enabled(REQUIRED, 'required'),
  ...enabled(STABLE, 'stable'),
];
