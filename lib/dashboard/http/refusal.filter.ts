import { type ArgumentsHost, Catch, type ExceptionFilter, Inject } from '@nestjs/common';
import { HttpExchange } from './http-exchange.service.js';
import { Refusal } from './refusal.js';

/** Comes before the app's global filters, which may give errors a shape that the page cannot read. */
@Catch(Refusal)
export class RefusalFilter implements ExceptionFilter {
  constructor(@Inject(HttpExchange) private readonly http: HttpExchange) {}

  catch(refusal: Refusal, host: ArgumentsHost): void {
    this.http.send(host.switchToHttp().getResponse(), refusal.getStatus(), refusal.getResponse());
  }
}
