import { Inject, Injectable, Logger } from '@nestjs/common';
import type { TaskInfo } from '../../core/task.types.js';
import { quote } from '../../core/text.js';
import { TaskManager } from '../../nest/services/task-manager.service.js';
import type { Answer } from '../http/http-exchange.service.js';
import {
  allowFields,
  type JsonBody,
  readWholeNumber,
  refuseRoundedNumbers,
  unknownRoute,
} from '../http/read-request.js';
import { badRequest, unknownTask } from '../http/refusal.js';
import { describeSender, type Sender } from '../http/sender.js';
import { Snapshots } from '../views/snapshots.service.js';
import { StoredTaskAccess } from './stored-task-access.service.js';
import { COMMANDS } from './task-commands.js';

/** The documented API for one task. */
@Injectable()
export class TaskApi {
  private readonly logger = new Logger('TaskLockDashboard');

  constructor(
    @Inject(TaskManager) private readonly tasks: TaskManager,
    @Inject(Snapshots) private readonly snapshots: Snapshots,
    @Inject(StoredTaskAccess) private readonly access: StoredTaskAccess,
  ) {}

  async read(key: string, action: string, query: URLSearchParams): Promise<unknown> {
    if (action === '') return this.find(key);
    if (action !== 'runs' && action !== 'changes') throw unknownRoute();
    const page = { limit: readWholeNumber(query, 'limit'), before: query.get('before') || undefined };
    if (action === 'changes') return this.tasks.changes(key, page);
    return this.access.visibleRuns(await this.tasks.history(key, page));
  }

  async change(key: string, route: string, fields: JsonBody, sender: Sender): Promise<Answer> {
    const command = COMMANDS[route];
    if (!command) throw unknownRoute();
    if ('by' in fields) throw badRequest('The body has the field "by", which is always the signed-in user.');
    if (command.fields) allowFields(fields, [...command.fields, 'reason']);
    const { reason, ifVersion, ...body } = fields;
    const options = {
      by: sender.name,
      reason: reason as string | undefined,
      ...(ifVersion !== undefined && { ifVersion: ifVersion as string }),
    };
    const request = { key, body, options };
    await command.check?.(this.access, request);
    refuseRoundedNumbers(body.input);
    // Also after a refusal or a lost reply: either can mean that the task is not as the page shows it.
    const { done, ...answer } = await command
      .apply(this.tasks, request)
      .finally(() => this.snapshots.expire());
    this.logger.log(`Task ${quote(key)} was ${done} by ${describeSender(sender)}`);
    return answer;
  }

  private async find(key: string): Promise<TaskInfo> {
    const task = await this.tasks.get(key);
    if (!task) throw unknownTask(key);
    return this.access.visibleTask(task);
  }
}
