import type { PluginContext } from 'warrenmq';
import { Figures, type FiguresFor } from '../history/figures.js';
import type { History } from '../history/history.js';
import { Clients } from './clients.js';
import { answerForNode } from './node-row.js';
import { Survey } from './survey.js';

/** The whole broker, as the API shows it. */
export interface BrokerView {
  readonly figuresFor: FiguresFor;
  readonly survey: Survey;
  readonly clients: Clients;
}

/** From now on, this node also gives its part to the others. */
export function openView(ctx: PluginContext, history: History): BrokerView {
  const survey = new Survey(ctx);
  const figuresFor: FiguresFor = ({ query }) => new Figures(ctx, history, survey, query);
  answerForNode(ctx, figuresFor);
  return { figuresFor, survey, clients: new Clients(ctx, figuresFor) };
}
