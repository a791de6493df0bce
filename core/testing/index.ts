export { createTestBroker, type TestBroker } from './test-broker.js';
