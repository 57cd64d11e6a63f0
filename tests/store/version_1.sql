BEGIN TRANSACTION;
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE swarm_conversations (
	id TEXT NOT NULL, 
	format INTEGER NOT NULL, 
	created DOUBLE NOT NULL, 
	updated DOUBLE NOT NULL, 
	pending INTEGER NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "swarm_conversations" VALUES('paused',1,1.79890135614955830574e+09,1.79890135615727257733e+09,2);
INSERT INTO "swarm_conversations" VALUES('delegate',1,1.79890135616520714764e+09,1.79890135617065215116e+09,1);
INSERT INTO "swarm_conversations" VALUES('context',1,1.79890135617533159255e+09,1.79890135617533159255e+09,0);
INSERT INTO "swarm_conversations" VALUES('lost',1,1.79890135618316602704e+09,1.79890135618316602704e+09,0);
INSERT INTO "swarm_conversations" VALUES('queued',1,1.79890135619041681295e+09,1.79890135619041681295e+09,0);
CREATE TABLE swarm_entries (
	conversation_id TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	entry TEXT NOT NULL, 
	step TEXT, 
	PRIMARY KEY (conversation_id, position), 
	FOREIGN KEY(conversation_id) REFERENCES swarm_conversations (id) ON DELETE CASCADE
);
INSERT INTO "swarm_entries" VALUES('paused',0,'{"kind":"start","run_id":"284baf83dbfcec44f0c05caecb2d2a02","agent":"Triage","messages":[{"role":"user","content":"Hi"}],"options":{},"context_keys":["role","profile","cart"]}',NULL);
INSERT INTO "swarm_entries" VALUES('paused',1,'{"kind":"reply","thread":null,"message":{"role":"assistant","content":null,"tool_calls":[{"id":"call_1_0","type":"function","function":{"name":"to_billing","arguments":"{}"}}],"sender":"Triage"},"keys":["call_1_0-21f54f2401adb6ae"],"stop":null,"tokens":0}','{"step_id":"7b065f3d83dcc5c7ade51f1df3d6d0a0","kind":"model","agent":"Triage","started":1798901356.1511831,"time":0.00042290999999750056,"model":"gpt-4o","provider":"client","instructions":"Route.","tools":["log_in","to_sales","to_billing"],"response":{"id":"agent-257f7a47b305e3e5cc8453ca29700dbb","agent_name":"Triage","object":"chat.completion","choices":{"index":0,"message":{"role":"assistant","tool_calls":[{"id":"call_1_0","type":"function","function":{"name":"to_billing","arguments":"{}"}}]},"finish_reason":"tool_calls"},"created":1798901356}}');
INSERT INTO "swarm_entries" VALUES('paused',2,'{"kind":"claim","call":"call_1_0-21f54f2401adb6ae"}',NULL);
INSERT INTO "swarm_entries" VALUES('paused',3,'{"kind":"result","call":"call_1_0-21f54f2401adb6ae","message":{"role":"tool","tool_call_id":"call_1_0","tool_name":"to_billing","content":"{\"assistant\": \"Billing\"}"},"agent":"Billing"}','{"step_id":"call_1_0-21f54f2401adb6ae","kind":"tool","agent":"Triage","started":1798901356.1545217,"time":0.0005277059999571065,"tool":"to_billing","tool_call_id":"call_1_0","arguments":"{}","result":"{\"assistant\": \"Billing\"}","handoff":"Billing"}');
INSERT INTO "swarm_entries" VALUES('paused',4,'{"kind":"reply","thread":null,"message":{"role":"assistant","content":null,"tool_calls":[{"id":"call_2_0","type":"function","function":{"name":"refund","arguments":"{\"order\": \"A\"}"}},{"id":"call_2_1","type":"function","function":{"name":"refund","arguments":"{\"order\": \"B\"}"}}],"sender":"Billing"},"keys":["call_2_0-633493934a93b5d4","call_2_1-bb55efb2d19bd0ee"],"stop":null,"tokens":0}','{"step_id":"db256457a790ce95eeaec67c4528c843","kind":"model","agent":"Billing","started":1798901356.1562383,"time":0.00027524999995875987,"model":"gpt-4o","provider":"client","instructions":"Bill.","tools":["refund","ask_clerk"],"response":{"id":"agent-dccb6e5014dc3158ca9e8a64ebb88bfd","agent_name":"Billing","object":"chat.completion","choices":{"index":0,"message":{"role":"assistant","tool_calls":[{"id":"call_2_0","type":"function","function":{"name":"refund","arguments":"{\"order\": \"A\"}"}},{"id":"call_2_1","type":"function","function":{"name":"refund","arguments":"{\"order\": \"B\"}"}}]},"finish_reason":"tool_calls"},"created":1798901356}}');
INSERT INTO "swarm_entries" VALUES('paused',5,'{"kind":"hold","calls":{"call_2_0-633493934a93b5d4":"approval","call_2_1-bb55efb2d19bd0ee":"approval"},"arguments":{"call_2_0-633493934a93b5d4":{"order":"A"},"call_2_1-bb55efb2d19bd0ee":{"order":"B"}}}',NULL);
INSERT INTO "swarm_entries" VALUES('delegate',0,'{"kind":"start","run_id":"1c36714800804da748ed6a19f7b4ce03","agent":"Triage","messages":[{"role":"user","content":"Hi"}],"options":{},"context_keys":["role","profile","cart"]}',NULL);
INSERT INTO "swarm_entries" VALUES('delegate',1,'{"kind":"reply","thread":null,"message":{"role":"assistant","content":null,"tool_calls":[{"id":"call_1_0","type":"function","function":{"name":"to_billing","arguments":"{}"}}],"sender":"Triage"},"keys":["call_1_0-6958eea541178c4a"],"stop":null,"tokens":0}','{"step_id":"eac3ab0d7e767e49cd6ad3c8efaf4275","kind":"model","agent":"Triage","started":1798901356.1669433,"time":0.00017596199995750794,"model":"gpt-4o","provider":"client","instructions":"Route.","tools":["log_in","to_sales","to_billing"],"response":{"id":"agent-c953c1147b8f68e6234481fe5aabf5e0","agent_name":"Triage","object":"chat.completion","choices":{"index":0,"message":{"role":"assistant","tool_calls":[{"id":"call_1_0","type":"function","function":{"name":"to_billing","arguments":"{}"}}]},"finish_reason":"tool_calls"},"created":1798901356}}');
INSERT INTO "swarm_entries" VALUES('delegate',2,'{"kind":"claim","call":"call_1_0-6958eea541178c4a"}',NULL);
INSERT INTO "swarm_entries" VALUES('delegate',3,'{"kind":"result","call":"call_1_0-6958eea541178c4a","message":{"role":"tool","tool_call_id":"call_1_0","tool_name":"to_billing","content":"{\"assistant\": \"Billing\"}"},"agent":"Billing"}','{"step_id":"call_1_0-6958eea541178c4a","kind":"tool","agent":"Triage","started":1798901356.1682248,"time":7.27280003047781e-05,"tool":"to_billing","tool_call_id":"call_1_0","arguments":"{}","result":"{\"assistant\": \"Billing\"}","handoff":"Billing"}');
INSERT INTO "swarm_entries" VALUES('delegate',4,'{"kind":"reply","thread":null,"message":{"role":"assistant","content":null,"tool_calls":[{"id":"call_2_0","type":"function","function":{"name":"ask_clerk","arguments":"{\"task\": \"Refund C.\"}"}}],"sender":"Billing"},"keys":["call_2_0-611b9ff84b23177a"],"stop":null,"tokens":0}','{"step_id":"7dabb9c8210ca51c337000ce775f85eb","kind":"model","agent":"Billing","started":1798901356.1688745,"time":0.0001621420001356455,"model":"gpt-4o","provider":"client","instructions":"Bill.","tools":["refund","ask_clerk"],"response":{"id":"agent-9fac4f6e6a3f08617482f4cd2ee9510f","agent_name":"Billing","object":"chat.completion","choices":{"index":0,"message":{"role":"assistant","tool_calls":[{"id":"call_2_0","type":"function","function":{"name":"ask_clerk","arguments":"{\"task\": \"Refund C.\"}"}}]},"finish_reason":"tool_calls"},"created":1798901356}}');
INSERT INTO "swarm_entries" VALUES('delegate',5,'{"kind":"delegate","call":"call_2_0-611b9ff84b23177a","agent":"Clerk","task":"Refund C."}',NULL);
INSERT INTO "swarm_entries" VALUES('delegate',6,'{"kind":"reply","thread":"call_2_0-611b9ff84b23177a","message":{"role":"assistant","content":null,"tool_calls":[{"id":"call_3_0","type":"function","function":{"name":"refund","arguments":"{\"order\": \"C\"}"}}],"sender":"Clerk"},"keys":["call_3_0-d8b120fa8d2208b4"],"stop":null,"tokens":0}','{"step_id":"30ae005aaf2c57bd5e30630e11bf64aa","kind":"model","agent":"Clerk","parent_id":"call_2_0-611b9ff84b23177a","started":1798901356.1700513,"time":8.911299983083154e-05,"model":"gpt-4o","provider":"client","instructions":"File.","tools":["refund"],"response":{"id":"agent-a90726a9340297696f7cb0b590eb19db","agent_name":"Clerk","object":"chat.completion","choices":{"index":0,"message":{"role":"assistant","tool_calls":[{"id":"call_3_0","type":"function","function":{"name":"refund","arguments":"{\"order\": \"C\"}"}}]},"finish_reason":"tool_calls"},"created":1798901356}}');
INSERT INTO "swarm_entries" VALUES('delegate',7,'{"kind":"hold","calls":{"call_3_0-d8b120fa8d2208b4":"approval"},"arguments":{"call_3_0-d8b120fa8d2208b4":{"order":"C"}}}',NULL);
INSERT INTO "swarm_entries" VALUES('context',0,'{"kind":"start","run_id":"3419b9b8742cf8ebe06bf6cd33398cfc","agent":"Triage","messages":[{"role":"user","content":"Hi"}],"options":{},"context_keys":["role","profile","cart"]}',NULL);
INSERT INTO "swarm_entries" VALUES('context',1,'{"kind":"reply","thread":null,"message":{"role":"assistant","content":null,"tool_calls":[{"id":"call_1_0","type":"function","function":{"name":"log_in","arguments":"{}"}}],"sender":"Triage"},"keys":["call_1_0-f296b222d6d7d584"],"stop":null,"tokens":0}','{"step_id":"022d10876f90afc78c9beee60fac3e97","kind":"model","agent":"Triage","started":1798901356.1771755,"time":0.00013872699992134585,"model":"gpt-4o","provider":"client","instructions":"Route.","tools":["log_in","to_sales","to_billing"],"response":{"id":"agent-2353b24ee3aa3f3779b591377c6013e8","agent_name":"Triage","object":"chat.completion","choices":{"index":0,"message":{"role":"assistant","tool_calls":[{"id":"call_1_0","type":"function","function":{"name":"log_in","arguments":"{}"}}]},"finish_reason":"tool_calls"},"created":1798901356}}');
INSERT INTO "swarm_entries" VALUES('context',2,'{"kind":"claim","call":"call_1_0-f296b222d6d7d584"}',NULL);
INSERT INTO "swarm_entries" VALUES('context',3,'{"kind":"result","call":"call_1_0-f296b222d6d7d584","message":{"role":"tool","tool_call_id":"call_1_0","tool_name":"log_in","content":"Welcome."},"changes":[[["role"],"member"],[["profile","city"],"Rome"],[["profile","tier"],"gold"],[["cart"],["tea","jam"]],[["visits"],1]]}','{"step_id":"call_1_0-f296b222d6d7d584","kind":"tool","agent":"Triage","started":1798901356.1782756,"time":9.041500015882775e-05,"tool":"log_in","tool_call_id":"call_1_0","arguments":"{}","result":"Welcome.","context_change":{"role":"member","profile.city":"Rome","profile.tier":"gold","cart":["tea","jam"],"visits":1}}');
INSERT INTO "swarm_entries" VALUES('context',4,'{"kind":"reply","thread":null,"message":{"role":"assistant","content":"You are in.","tool_calls":null,"sender":"Triage"},"keys":[],"stop":"answer","tokens":0}','{"step_id":"397e10ddfd0c9bad33c934639fe393d9","kind":"model","agent":"Triage","started":1798901356.1791654,"time":0.00011736499982362147,"model":"gpt-4o","provider":"client","response":{"id":"agent-6123f0d8d82899cc002fdb6dbcac750b","agent_name":"Triage","object":"chat.completion","choices":{"index":0,"message":{"role":"assistant","content":"You are in."},"finish_reason":"stop"},"created":1798901356},"same_prompt":true}');
INSERT INTO "swarm_entries" VALUES('lost',0,'{"kind":"start","run_id":"572f420f163535f268de11d0af92d60e","agent":"Triage","messages":[{"role":"user","content":"Hi"}],"options":{},"context_keys":["role","profile","cart"]}',NULL);
INSERT INTO "swarm_entries" VALUES('lost',1,'{"kind":"reply","thread":null,"message":{"role":"assistant","content":null,"tool_calls":[{"id":"call_1_0","type":"function","function":{"name":"to_sales","arguments":"{}"}},{"id":"call_1_1","type":"function","function":{"name":"to_billing","arguments":"{}"}}],"sender":"Triage"},"keys":["call_1_0-b6d97ee133467af9","call_1_1-72b42403b8f2ed17"],"stop":null,"tokens":0}','{"step_id":"5b57ca41029bb478108aa8566e996133","kind":"model","agent":"Triage","started":1798901356.184383,"time":0.00014879199989081826,"model":"gpt-4o","provider":"client","instructions":"Route.","tools":["log_in","to_sales","to_billing"],"response":{"id":"agent-fead23d3ea3543a20d53293978e973e0","agent_name":"Triage","object":"chat.completion","choices":{"index":0,"message":{"role":"assistant","tool_calls":[{"id":"call_1_0","type":"function","function":{"name":"to_sales","arguments":"{}"}},{"id":"call_1_1","type":"function","function":{"name":"to_billing","arguments":"{}"}}]},"finish_reason":"tool_calls"},"created":1798901356}}');
INSERT INTO "swarm_entries" VALUES('lost',2,'{"kind":"claim","call":"call_1_0-b6d97ee133467af9"}',NULL);
INSERT INTO "swarm_entries" VALUES('lost',3,'{"kind":"result","call":"call_1_0-b6d97ee133467af9","message":{"role":"tool","tool_call_id":"call_1_0","tool_name":"to_sales","content":"{\"assistant\": \"Sales\"}"},"agent":"Sales"}','{"step_id":"call_1_0-b6d97ee133467af9","kind":"tool","agent":"Triage","started":1798901356.1853971,"time":5.871800021850504e-05,"tool":"to_sales","tool_call_id":"call_1_0","arguments":"{}","result":"{\"assistant\": \"Sales\"}","handoff":"Sales"}');
INSERT INTO "swarm_entries" VALUES('lost',4,'{"kind":"claim","call":"call_1_1-72b42403b8f2ed17"}',NULL);
INSERT INTO "swarm_entries" VALUES('lost',5,'{"kind":"result","call":"call_1_1-72b42403b8f2ed17","message":{"role":"tool","tool_call_id":"call_1_1","tool_name":"to_billing","content":"{\"assistant\": \"Billing\"}"},"agent":"Billing"}','{"step_id":"call_1_1-72b42403b8f2ed17","kind":"tool","agent":"Triage","started":1798901356.1863647,"time":3.981000008934643e-05,"tool":"to_billing","tool_call_id":"call_1_1","arguments":"{}","result":"{\"assistant\": \"Billing\"}","handoff":"Billing"}');
INSERT INTO "swarm_entries" VALUES('lost',6,'{"kind":"reply","thread":null,"message":{"role":"assistant","content":"Billing here.","tool_calls":null,"sender":"Billing"},"keys":[],"stop":"answer","tokens":0}','{"step_id":"672d2b1c9deadfc108157702b7bb865f","kind":"model","agent":"Billing","started":1798901356.1868927,"time":9.814599980018102e-05,"model":"gpt-4o","provider":"client","instructions":"Bill.","tools":["refund","ask_clerk"],"response":{"id":"agent-6135bb9cb94d9767299f6f40d0aa3816","agent_name":"Billing","object":"chat.completion","choices":{"index":0,"message":{"role":"assistant","content":"Billing here."},"finish_reason":"stop"},"created":1798901356}}');
INSERT INTO "swarm_entries" VALUES('queued',0,'{"kind":"start","run_id":"358fd19315f04b0d77f3c68363d25850","agent":"Triage","messages":[{"role":"user","content":"Hi"}],"options":{},"context_keys":["role","profile","cart"]}',NULL);
INSERT INTO "swarm_entries" VALUES('queued',1,'{"kind":"reply","thread":null,"message":{"role":"assistant","content":"Hello.","tool_calls":null,"sender":"Triage"},"keys":[],"stop":"answer","tokens":0}','{"step_id":"3543e1023a132b47e8dbeb8fefa12626","kind":"model","agent":"Triage","started":1798901356.1915567,"time":6.89429998601554e-05,"model":"gpt-4o","provider":"client","instructions":"Route.","tools":["log_in","to_sales","to_billing"],"response":{"id":"agent-81130cd22f3a02ab748c4fe7969b11f9","agent_name":"Triage","object":"chat.completion","choices":{"index":0,"message":{"role":"assistant","content":"Hello."},"finish_reason":"stop"},"created":1798901356}}');
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_input" VALUES('queued/2','{"namedArgs":{},"positionalArgs":["{\"run\":{\"messages\":[{\"role\":\"user\",\"content\":\"Still there?\"}]},\"conversation\":\"queued\",\"run_id\":\"2\",\"context\":{\"n\":1}}"]}',1798901356000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('queued/2','ENQUEUED','swarm_job',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798901356000,1798901356000,'1',NULL,NULL,NULL,0,'default',NULL,NULL,NULL,NULL,NULL,1,'queued',NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'swarm','7e5aebb9-f533-4046-8f78-26b6d8a5a8fb',NULL,NULL,NULL,NULL,NULL);
CREATE INDEX ix_swarm_conversations_pending ON swarm_conversations (pending);
CREATE INDEX ix_swarm_conversations_updated ON swarm_conversations (updated);
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
COMMIT;
