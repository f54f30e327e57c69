export { waitFor } from './wait-for.mjs';
