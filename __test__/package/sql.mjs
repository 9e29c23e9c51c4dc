import { connect } from 'lancewright/sql';

try {
  const [{ answer }] = await (await connect('.')).query`SELECT 'ok' AS answer FROM sales`.toArray();
  console.log(answer);
} catch (error) {
  console.log(error.message);
}
