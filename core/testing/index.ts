/// <reference types="node" preserve="true" />

export { type AuthSubject, authContract } from './auth-contract.js';
export { type ExchangeTypeSubject, exchangeTypeContract } from './exchange-type-contract.js';
export { type StorageSubject, storageContract } from './storage-contract.js';
export type { DefineTest, Subject } from './subject.js';
export { createTestBroker, type Footprint, type TestBroker } from './test-broker.js';
export { type RoutingTrial, type TrialBinding, type TrialMessage, tryRouting } from './trial.js';
