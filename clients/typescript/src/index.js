export { Locum } from "./client.js";
export {
  ConfigurationError,
  ConflictError,
  ForbiddenError,
  InvalidRequestError,
  LocumError,
  NotFoundError,
  UnauthenticatedError,
  UnavailableError,
} from "./errors.js";
