import 'reflect-metadata';
import type { TaskHandlerOptions } from '../../core/task.types.js';
import { addMember, membersOf } from './class-members.js';
import { checkMethod } from './wrap-method.js';

const HANDLERS = 'nestjs-task-lock:handlers';

/** What `@TaskHandler` notes on a class, for discovery to check. */
export interface HandlerMethod {
  name: string;
  options: unknown;
  property: string | symbol;
}

/**
 * Offers the method as the code of stored tasks, which `TaskManager.schedule` makes. It gets their `TaskRun`. Calling
 * the method yourself is an ordinary call, with no lock.
 *
 * @param name What `schedule` gives as `handler`, in up to 50 characters.
 */
export function TaskHandler(name: string, options: TaskHandlerOptions = {}): MethodDecorator {
  return (target: object, property: string | symbol, descriptor: PropertyDescriptor): void => {
    checkMethod('@TaskHandler', [target, property, descriptor]);
    addMember<HandlerMethod>(target, HANDLERS, { name, options, property });
  };
}

export function handlerMethodsOf(prototype: object | null): HandlerMethod[] {
  return membersOf(prototype, HANDLERS);
}
