import 'reflect-metadata';
import tsyringe from 'tsyringe';

// tsyringe needs reflect-metadata loaded first. Taking it from here keeps that order in a bundle.
export const { container, inject } = tsyringe;

/** Marks a class of which each broker has one, in its own child container. */
export const perBroker = (): ReturnType<typeof tsyringe.scoped> =>
  tsyringe.scoped(tsyringe.Lifecycle.ContainerScoped);

/** What the host gives to each container. */
export const NODE = Symbol('NodeInfo');
export const HOST = Symbol('Host');
export const LOGGER = Symbol('Logger');
export const LOGIN_RULES = Symbol('LoginRules');
export const OPERATIONS = Symbol('Operations');
