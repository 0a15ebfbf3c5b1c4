title: Slack (incoming webhook)
description: Post in one Slack channel.
settings:
  url:
    description: The webhook's whole address, from Incoming Webhooks in the Slack app. It fixes the channel.
    secret: true
  base_url:
    description: An address to post to in place of the webhook's.
    default: ${url}
tool:
  errors:
    when: "@ != 'ok'"
    code: "length(@) < `40` && type(@) == 'string' && @ || null"
    hints:
      action_prohibited: An administrator has stopped this webhook from posting.
      channel_is_archived: The webhook's channel is archived; it needs a new webhook.
      channel_not_found: The webhook's channel is gone; it needs a new webhook.
      invalid_token: The webhook's address is wrong or has been revoked.
      no_service: The webhook has been disabled or removed.
      posting_to_general_channel_denied: Whoever made the webhook may not post in this channel.
      "429": Slack takes about one message a second.
  actions:
    send:
      description: Post a message in the team's Slack channel.
      triggers: [Tell the team on Slack that the release is out, Post a summary to our channel]
      method: POST
      targets: []
      parameters:
        text: {type: string, minLength: 1, maxLength: 40000}
      body: {text: "{{ text | slack }}", link_names: false, unfurl_links: false, unfurl_media: false}
      pick: "`null`"
      message: Slack accepted the message.
