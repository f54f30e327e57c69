import { Get, Inject, NotFoundException, Req, Res } from '@nestjs/common';
import { PAGE_HTML } from '../page.generated.js';
import { HttpExchange, type HttpRequest } from './http-exchange.service.js';

export class PageController {
  constructor(@Inject(HttpExchange) private readonly http: HttpExchange) {}

  @Get()
  page(@Req() request: HttpRequest, @Res() response: unknown): void {
    // On Fastify a wildcard stands in for the trailing slash, and for nothing more.
    if (request.params['*']) throw new NotFoundException();
    this.http.setHeader(response, 'Content-Type', 'text/html; charset=utf-8');
    this.http.send(response, 200, PAGE_HTML);
  }
}
