/**
 * The functions that both PostgreSQL and DuckDB define. A call of one is refused unless it has a rule, since DuckDB's may
 * mean something else. A name that only one of them has cannot be misread. A test compares this list with both catalogs.
 */
export const SHARED_FUNCTIONS: ReadonlySet<string> = new Set(
  `abs acos acosh age any_value array_agg array_append array_cat array_length array_position array_prepend
   array_to_json array_to_string ascii asin asinh atan atan2 atanh avg bit_and bit_count bit_length bit_or bit_xor
   bool_and bool_or cardinality cbrt ceil ceiling char_length character_length chr col_description concat concat_ws
   corr cos cosh cot count covar_pop covar_samp cume_dist current_database current_query current_schema
   current_schemas current_setting current_user currval date_add date_part date_trunc decode degrees dense_rank
   encode enum_first enum_last enum_range exp factorial first_value floor format format_type gcd gen_random_uuid
   generate_series generate_subscripts get_bit has_any_column_privilege has_column_privilege has_database_privilege
   has_foreign_data_wrapper_privilege has_function_privilege has_language_privilege has_schema_privilege
   has_sequence_privilege has_server_privilege has_table_privilege has_tablespace_privilege inet_client_addr
   inet_client_port inet_server_addr inet_server_port isfinite json_array_length json_each json_extract_path
   json_extract_path_text json_object json_strip_nulls lag last_value lcm lead left length like_escape ln log log10
   lower lpad ltrim make_date make_time make_timestamp make_timestamptz max md5 min mod mode nextval now nth_value
   ntile obj_description octet_length overlay percent_rank pg_collation_is_visible pg_conf_load_time
   pg_conversion_is_visible pg_function_is_visible pg_get_constraintdef pg_get_expr pg_get_viewdef pg_has_role
   pg_is_other_temp_schema pg_my_temp_schema pg_opclass_is_visible pg_operator_is_visible pg_opfamily_is_visible
   pg_postmaster_start_time pg_size_pretty pg_sleep pg_table_is_visible pg_timezone_names pg_ts_config_is_visible
   pg_ts_dict_is_visible pg_ts_parser_is_visible pg_ts_template_is_visible pg_type_is_visible pg_typeof pi position
   pow power radians random rank regexp_matches regexp_replace regexp_split_to_array regexp_split_to_table regr_avgx
   regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy repeat replace reverse right
   round row_number row_to_json rpad rtrim session_user set_bit setseed setval sha256 shobj_description sign sin
   sinh split_part sqrt starts_with stddev stddev_pop stddev_samp string_agg string_to_array strpos substr substring
   sum tan tanh timezone to_hex to_json to_timestamp transaction_timestamp translate trunc txid_current unnest upper
   uuid_extract_timestamp uuid_extract_version var_pop var_samp variance version`.split(/\s+/),
);
