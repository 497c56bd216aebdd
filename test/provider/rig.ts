export * from '../../src/testing/contract/rig.js';
